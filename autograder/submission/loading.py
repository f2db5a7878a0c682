"""Prepares the plans and files that an `Interpreter` needs, for the sandbox and the self-checks."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from .candidates import SolutionCandidate
from .interpreter import LoadPlan
from .parsed_submission import ParsedSubmission
from .release_outline import ReleaseOutline

MAX_DIRECTORY_BYTES = 32 * 2**20
MAX_DIRECTORY_DEPTH = 10


def build_load_plans(
    exercises: Iterable[str], candidates: Mapping[str, SolutionCandidate], release: ReleaseOutline
) -> list[LoadPlan]:
    """Return a `LoadPlan` for each of `exercises` and the exercises they call, callees first."""
    plans: dict[str, LoadPlan] = {}

    def add_plan(name: str, callers: set[str]) -> None:
        candidate = candidates[name]
        for callee in candidate.find_called_exercises(candidates):
            if callee not in callers and not candidates[callee].error:
                add_plan(callee, callers | {name})
        plan = LoadPlan(
            name=name,
            script=release.exercises[name],
            path=candidate.source.path,
            cells=candidate.source.cells,
            definition=candidate.definition,
            stop=candidate.stop,
            end=candidate.end,
            names=sorted(candidate.referenced_names),
        )
        plans.setdefault(name, plan)

    for name in exercises:
        add_plan(name, set())
    return list(plans.values())


def collect_sibling_files(
    plans: Iterable[LoadPlan], submission: ParsedSubmission
) -> dict[str, bytes]:
    """Return the submitted files that `plans` may open, keyed by path relative to the source file.

    The smallest files are selected first, up to a total of `MAX_DIRECTORY_BYTES`.
    """
    files: dict[str, bytes] = {}
    total_bytes = 0
    smallest_first = sorted(submission.files.items(), key=lambda item: len(item[1]))
    for directory in dict.fromkeys(posixpath.dirname(plan.path) for plan in plans):
        for name, data in smallest_first:
            path = posixpath.relpath(f"/{name}", f"/{directory}")
            if path.startswith("../") or path.count("/") >= MAX_DIRECTORY_DEPTH:
                continue
            total_bytes += len(data)
            if total_bytes <= MAX_DIRECTORY_BYTES:
                files.setdefault(path, data)
    return files


def write_files(directory: Path, files: Mapping[str, bytes]) -> None:
    """Write `files` under `directory`. Skip a file whose name the file system rejects."""
    for name, data in files.items():
        with suppress(OSError, ValueError):
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_bytes(data)
