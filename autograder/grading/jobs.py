"""A grading job, and the function that runs it in a worker process."""

from __future__ import annotations

import atexit
import sys
import threading
from dataclasses import dataclass, field
from importlib import metadata
from typing import TYPE_CHECKING

from autograder.grading.bundle import ReleaseBundle
from autograder.grading.options import GradingOptions
from autograder.grading.results import SubmissionResult
from autograder.storage.digests import hash_data
from autograder.submission.parsed_submission import UnparsedFile
from common.errors import KitError
from common.labs import KIT_ROOT

if TYPE_CHECKING:
    from autograder.grading.grader import Grader

GRADER_PACKAGES = ("checks", "grading", "migrations", "sandbox", "storage", "submission")
"""The packages of `autograder` whose code can change an automatic grade."""
GRADER_LIBRARIES = ("tensorflow", "tensorflow-cpu", "keras", "numpy")

_worker_lock = threading.Lock()
_graders: dict[str, Grader] = {}
"""The worker's cached `Grader` (at most one), keyed by fingerprint. Jobs reuse its sandbox."""


@dataclass(frozen=True)
class GradingJob:
    bundle: ReleaseBundle
    options: GradingOptions
    fingerprint: str
    """The result of `compute_grader_fingerprint` on the machine that created the job."""
    files: dict[str, bytes]
    recency: dict[str, int]
    withheld: dict[str, UnparsedFile] = field(default_factory=dict)


def compute_grader_fingerprint(bundle: ReleaseBundle, options: GradingOptions) -> str:
    """Return a digest of all inputs to automatic grading other than the submission.

    The release id covers the released scripts, `common/`, the data and the points. Rubrics are
    excluded, and so is `options.curves`, which only postpones grades.
    """
    source_paths = sorted(
        path
        for package in GRADER_PACKAGES
        for path in (KIT_ROOT / "autograder" / package).rglob("*.py")
    )
    library_versions = {
        name: [distribution.version for distribution in metadata.distributions(name=name)][:1]
        for name in GRADER_LIBRARIES
    }
    inputs = {
        "sources": [path.read_bytes() for path in source_paths],
        "libraries": library_versions,
        "python": sys.version_info[:2],
        "release_id": bundle.release_id,
        "secret_seed": bundle.secret_seed,
        "automatic_tasks": [task for task in bundle.tasks if task.is_automatic],
        "checks": bundle.checks,
        "earlier_releases": bundle.earlier_releases,
        "same_releases": list(bundle.same_releases),
        "expected_releases": sorted(bundle.expected_release_ids),
        "sandbox_mode": options.mode,
    }
    return hash_data(inputs)[:16]


def grade_job(job: GradingJob) -> SubmissionResult:
    """Grade `job` with the cached `Grader`, which is recreated if `job.fingerprint` changes."""
    from autograder.grading.grader import Grader  # a run with no jobs does not import pytest

    with _worker_lock:
        if job.fingerprint not in _graders:
            if compute_grader_fingerprint(job.bundle, job.options) != job.fingerprint:
                raise KitError(
                    "A worker has another gailkit, Python or TensorFlow than this machine."
                )
            while _graders:
                _, outdated_grader = _graders.popitem()
                outdated_grader.close()
            _graders[job.fingerprint] = Grader(job.bundle, job.options)
            atexit.register(_graders[job.fingerprint].close)
        grader = _graders[job.fingerprint]
        grader.options = job.options
        return grader.grade_submission(job.files, job.recency, job.withheld)
