"""Reads demonstrations in every supported format without unpickling, and writes `.npy` files."""

from __future__ import annotations

import hashlib
import io
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np

from common.arrays import Array
from common.demonstrations.archives import read_archive
from common.demonstrations.dataset_directories import read_dataset_directory
from common.demonstrations.hdf5 import read_hdf5
from common.demonstrations.lerobot import read_lerobot
from common.demonstrations.recording import Recording, check_size_limit
from common.errors import KitError
from common.files import write_atomically

FORMAT_VERSION = 1
"""The format version of the `.json` metadata file that accompanies recorded demonstrations."""
PICKLE_MAGIC = b"\x80"
GIT_LFS_MAGIC = b"version https://git-lfs"
PICKLE_HELP = """{path} is a pickle, which could run code. If you trust it, convert it yourself:

    import pickle, numpy as np
    episodes = pickle.load(open({path!r}, "rb"))  # adapt the keys below to its contents
    np.savez(
        "demonstrations.npz",
        obs=np.concatenate([e["observations"][: len(e["actions"])] for e in episodes]),
        actions=np.concatenate([e["actions"] for e in episodes]),
        episode_starts=np.concatenate([np.arange(len(e["actions"])) == 0 for e in episodes]),
    )"""


def read_recording(path: Path) -> Recording:
    """Read a file or a dataset directory. The returned rows are finite and float32."""
    try:
        format_name, read_format = _select_reader(path)
    except OSError as error:
        raise KitError(f"Cannot read {path}: {error.strerror or error}.") from error
    try:
        with np.errstate(over="ignore"):  # An overflow of float32 is reported below.
            return _validate_recording(read_format(path), path)
    except KitError:
        raise
    except ImportError as error:
        raise KitError(f'To read {path}: pip install datasets "minari[hdf5,arrow]"') from error
    except Exception as error:  # The formats' libraries raise many types for a corrupt file.
        if "allow_pickle" in str(error):
            raise KitError(f"{path} holds pickled objects; save plain floats instead.") from error
        raise KitError(
            f"{path} is {format_name} that is truncated or damaged, or whose arrays have "
            "inconsistent shapes; copy or download it again."
        ) from error


def write_recording(path: Path, recording: Recording, **metadata: object) -> None:
    """Save `recording.rows` to the `.npy` file `path`.

    The episode data of `recording`, and `metadata`, go to a `.json` file with the same stem.
    """
    buffer = io.BytesIO()
    np.save(buffer, recording.rows)
    lengths = np.asarray(recording.lengths)
    stored_metadata = {
        "format": FORMAT_VERSION,
        **metadata,
        "episodes": len(lengths),
        "mean_return": recording.mean_return,
        "sha256": hashlib.sha256(buffer.getvalue()).hexdigest(),
        "lengths": lengths.tolist(),
        "terminated": np.asarray(recording.terminal).tolist(),
    }
    write_atomically(path.with_suffix(".json"), f"{json.dumps(stored_metadata)}\n".encode())
    # The `.npy` file is written last: readers assume that both files are complete if it exists.
    write_atomically(path, buffer.getvalue())


def hash_file(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _select_reader(path: Path) -> tuple[str, Callable[[Path], Recording]]:
    """Return the name of the format of `path`, and the function that reads that format."""
    if path.is_dir():
        return "a dataset", read_dataset_directory
    check_size_limit(path.stat().st_size, path)
    with path.open("rb") as file:
        header = file.read(64)
    if not header:
        raise KitError(f"{path} is empty (0 bytes); copy or download it again.")
    if header.startswith(GIT_LFS_MAGIC):
        raise KitError(f"{path} is a Git LFS pointer, not the data; run `git lfs pull`.")
    if header.startswith(PICKLE_MAGIC):
        raise KitError(PICKLE_HELP.format(path=str(path)))
    formats_by_magic: dict[bytes, tuple[str, Callable[[Path], Recording]]] = {
        b"\x93NUMPY": ("a NumPy file", _read_array),
        b"PK": ("a NumPy archive", _read_archive_file),
        b"\x89HDF": ("an HDF5 file", read_hdf5),
        b"PAR1": ("a Parquet file", read_lerobot),
    }
    for magic, file_format in formats_by_magic.items():
        if header.startswith(magic):
            return file_format
    from common.demonstrations.tables import read_table  # This import is slow.

    return "a CSV file", read_table


def _read_array(path: Path) -> Recording:
    """Read an array of rows, which is (steps, columns) or (episodes, steps, columns)."""
    rows = np.load(path, allow_pickle=False)
    if rows.ndim != 3:
        return _attach_metadata(rows, path)
    episode_count, step_count, column_count = rows.shape
    return Recording(rows.reshape(-1, column_count), np.full(episode_count, step_count))


def _read_archive_file(path: Path) -> Recording:
    with path.open("rb") as file:
        return read_archive(np.load(file, allow_pickle=False), path)


def _attach_metadata(rows: Array, path: Path) -> Recording:
    """Return a `Recording` of `rows`, with the metadata that `write_recording` stored for `path`.

    The metadata is ignored if it is missing or invalid, or if its SHA-256 does not match `path`.
    """
    try:
        metadata = json.loads(path.with_suffix(".json").read_bytes())
        if metadata["sha256"] != hash_file(path):
            return Recording(rows)
        mean_return = float(metadata["mean_return"])
        if sum(metadata.get("lengths", [])) != len(rows):
            return Recording(rows, mean_return=mean_return)
        return Recording(
            rows=rows,
            lengths=np.array(metadata["lengths"]),
            terminal=np.array(metadata["terminated"]),
            mean_return=mean_return,
        )
    except (OSError, ValueError, LookupError, TypeError):
        return Recording(rows)


def _validate_recording(recording: Recording, path: Path) -> Recording:
    """Return `recording` with float32 rows, or raise `KitError` if its arrays are unusable."""
    rows = recording.rows
    if rows.dtype.kind != "f":
        raise KitError(f"{path} holds values of type {rows.dtype}; demonstrations must be floats.")
    if rows.size == 0:
        raise KitError(f"{path} holds an empty array, of shape {rows.shape}.")
    expected_shape = np.asarray(recording.lengths).shape
    if recording.terminal is not None and np.shape(recording.terminal) != expected_shape:
        raise KitError(
            f"In {path}, `terminal` has shape {np.shape(recording.terminal)}. It must have one "
            f"value for each episode: {expected_shape}."
        )
    rows = rows.astype(np.float32, copy=False)
    if not np.isfinite(rows).all():
        row_index = np.argwhere(~np.isfinite(np.atleast_1d(rows)))[0, 0]
        raise KitError(f"{path} holds NaN or infinity, first in row {row_index} (counting from 0).")
    return recording._replace(rows=rows)
