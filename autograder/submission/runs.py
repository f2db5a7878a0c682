"""Reads the training runs that a student submits, as npz files or embedded in a notebook."""

from __future__ import annotations

import base64
import io
import re
import zipfile
from dataclasses import dataclass

import numpy as np

from common.arrays import Array
from common.errors import KitError
from common.formats import require_supported_format
from common.own_runs import FORMAT_VERSION, normalize_student_id

MAX_RUN_BYTES = 16 * 2**20
"""The maximum uncompressed size of one run, in bytes."""
MAX_ARRAYS = 1000
"""The maximum number of arrays in one run."""
MAX_RUNS = 40
"""The maximum number of runs in one submission."""
MAX_NAME_LENGTH = 200
MAX_DESCRIBED_CURVES = 20
MAX_FIGURES = 3
EMBEDDED_RUN_PATTERN = re.compile(rb"data:application\\?/x-gailkit-run;base64,([A-Za-z0-9+/=]*)")


@dataclass(frozen=True)
class OwnRun:
    """A run that a student trained and saved. All of its fields are untrusted input."""

    file: str
    lab: str
    name: str
    student: str
    course_seed: int
    finished_at: float
    arrays: dict[str, Array]
    """The run's numeric arrays, by npz key."""

    def select_arrays(self, prefix: str) -> dict[str, Array]:
        """Return the arrays whose keys start with `prefix`, keyed by the rest of the key."""
        keys = (key for key in self.arrays if key.startswith(prefix))
        return {key.removeprefix(prefix): self.arrays[key] for key in keys}

    def describe_returns(self) -> str:
        """Return a sentence with the final return of each learning curve.

        Stored digests may include this text, so its format must not change.
        """
        final_returns = [
            f"{name}: {curve.flat[-1]:.0f}".lstrip(": ")
            for name, curve in self.select_arrays("curve/").items()
            if curve.size
        ]
        title = self.name.replace("_", " ")
        return f"Final returns ({title}). {'; '.join(final_returns[:MAX_DESCRIBED_CURVES])}."

    @property
    def figures(self) -> list[bytes]:
        """The first `MAX_FIGURES` figures that are PNG files."""
        images = (array.tobytes() for array in self.select_arrays("figure/").values())
        return [image for image in images if image.startswith(b"\x89PNG")][:MAX_FIGURES]


def read_run(file: str, data: bytes) -> OwnRun:
    """Parse the npz `data` from the submitted `file`. Raise `KitError` if it is invalid."""
    try:
        _check_run_size(file, data)
        arrays = dict(np.load(io.BytesIO(data), allow_pickle=False))
        version = int(arrays.pop("gailkit_run"))
        require_supported_format(f"The run in {file}", version, FORMAT_VERSION)
        lab = str(arrays.pop("lab"))[:MAX_NAME_LENGTH]
        name = str(arrays.pop("name"))[:MAX_NAME_LENGTH]
        student = str(arrays.pop("student"))[:MAX_NAME_LENGTH]
        course_seed = int(arrays.pop("course_seed"))
        finished_at = float(arrays.pop("finished"))
        return OwnRun(
            file=file,
            lab=lab,
            name=name,
            student=normalize_student_id(student),
            course_seed=course_seed,
            finished_at=finished_at,
            arrays={key: array for key, array in arrays.items() if array.dtype.kind in "fiu"},
        )
    except KitError:
        raise
    except Exception as error:  # A corrupt file can raise almost any exception type.
        raise KitError(f"The run in {file} is damaged; run it again.") from error


def read_embedded_runs(file: str, data: bytes) -> list[OwnRun]:
    """Return the first `MAX_RUNS` distinct runs that a notebook's outputs embed as data URIs."""
    runs = []
    for encoded in list(dict.fromkeys(EMBEDDED_RUN_PATTERN.findall(data)))[:MAX_RUNS]:
        decodable_length = len(encoded) // 4 * 4
        runs.append(read_run(file, base64.b64decode(encoded[:decodable_length])))
    return runs


def _check_run_size(file: str, data: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        sizes = [member.file_size for member in archive.infolist()]
    if sum(sizes) > MAX_RUN_BYTES:
        raise KitError(
            f"The run in {file} is larger than {MAX_RUN_BYTES >> 20} MiB: "
            f"it unpacks to {sum(sizes):,} bytes."
        )
    if len(sizes) > MAX_ARRAYS:
        raise KitError(f"The run in {file} has {len(sizes)} arrays; the limit is {MAX_ARRAYS}.")
