"""A student's individual runs: the seeds derived from their id, and the file that they submit."""

from __future__ import annotations

import base64
import hashlib
import io
import time
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from common.errors import KitError
from common.files import write_atomically

FORMAT_VERSION = 1
RESULTS_DIRECTORY = Path("results")
MAX_STUDENT_ID_LENGTH = 100
COURSE_SEED = int(Path(__file__).with_name("course_seed.txt").read_text(encoding="utf-8"))


def normalize_student_id(raw_id: str) -> str:
    """Return `raw_id` in lower case, with normalized Unicode and whitespace."""
    student = " ".join(unicodedata.normalize("NFKC", raw_id).casefold().split())
    if student in ("", "your_id") or len(student) > MAX_STUDENT_ID_LENGTH:
        raise KitError("After --student, write the id that you have in this course.")
    return student


def derive_student_seed(student: str, *purpose: object) -> int:
    """Return a seed that depends only on the course, `student` and `purpose`."""
    text = "/".join(map(str, [COURSE_SEED, normalize_student_id(student), *purpose]))
    return int(hashlib.sha256(text.encode()).hexdigest()[:7], 16)


def make_student_rng(student: str, *purpose: object) -> np.random.RandomState:
    """Return a random generator seeded by `student` and `purpose`.

    The grader can reproduce the values, because NumPy never changes the `RandomState` stream.
    """
    return np.random.RandomState(derive_student_seed(student, *purpose))


def save_run(lab: str, name: str, student: str, arrays: Mapping[str, Any]) -> Path:
    """Save `arrays` for the submission, replacing any earlier run of the same `name`."""
    metadata: dict[str, Any] = {
        "gailkit_run": FORMAT_VERSION,
        "course_seed": COURSE_SEED,
        "lab": lab,
        "name": name,
        "student": normalize_student_id(student),
        "finished": time.time(),
    }
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **metadata, **arrays)
    path = RESULTS_DIRECTORY / f"{lab}-{hashlib.sha256(name.encode()).hexdigest()[:6]}.npz"
    write_atomically(path, buffer.getvalue())
    return path


def build_download_link(path: Path) -> str:
    """Return HTML that embeds the file `path`, so that the notebook alone can be submitted."""
    encoded_file = base64.b64encode(path.read_bytes()).decode()
    data_url = f"data:application/x-gailkit-run;base64,{encoded_file}"
    link = f'<a download="{path.name}" href="{data_url}">{path.name}</a>'
    return f"This output holds {link}. Leave it in the notebook that you submit."
