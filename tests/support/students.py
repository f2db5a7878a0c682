"""Builds synthetic submissions by editing the released files as a student would."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

from autograder.grading.bundle import ReleaseBundle
from autograder.grading.line_numbers import format_line_ranges
from gailkit.sources.labs import read_labs, split_answers
from gailkit.sources.tree import SourceTree

ROOT = Path(__file__).parents[2]
TARGETS = "discriminator_targets"
LOSS = "discriminator_loss"
REWARD = "imitation_reward"
EXERCISES = (TARGETS, LOSS, REWARD)
SOLUTION_SCRIPT = (ROOT / "solutions/run_gail.py").read_text(encoding="utf-8")
LABS = read_labs(SourceTree())
SOLUTION_BODIES = {region.exercise: region.code for lab in LABS.values() for region in lab.regions}
LINE_NUMBERS_ANSWER = "\n".join(
    f"- {statement.label}: {format_line_ranges(statement.lines)}"
    for statement in LABS["gail"].resolve_pseudocode("gail")
)
WRITTEN_ANSWER = "An invented student's answer, with Bjørn's π."


def _read_model_answers() -> dict[str, str]:
    """Return the model answers of all labs, keyed by task number."""
    answers = {}
    for lab in LABS.values():
        answers |= split_answers((ROOT / lab.directory / "answers.md").read_text("utf-8"))
    return answers


MODEL_ANSWERS = _read_model_answers()


def replace_in_file(path: Path, old: str, new: str) -> None:
    text = path.read_text(encoding="utf-8")
    assert old in text, f"{path} does not contain {old!r}"
    path.write_text(text.replace(old, new, 1), encoding="utf-8")


def fill_code(text: str, **bodies: str | None) -> str:
    """Return `text` with each stub replaced by its entry in `bodies`, or else by the solution.

    `bodies` is keyed by exercise name. A value of `None` leaves the stub unchanged.
    """
    for name, body in (SOLUTION_BODIES | bodies).items():
        stub = re.search(rf"(?s)def {name}\((?:(?!\ndef ).)*?(raise NotImplemented[^\n]*)", text)
        if stub and body is not None:
            text = text[: stub.start(1)] + body.replace("\n", "\n    ") + text[stub.end(1) :]
    return text


def fill_answers(text: str, lines: str = LINE_NUMBERS_ANSWER, prose: str = WRITTEN_ANSWER) -> str:
    """Return `text` with `lines` as the line number answer, and `prose` as each written answer."""
    text = re.sub(r"(- G\d+:\n?)+", lambda _: lines + "\n", text)
    return text.replace("YOUR ANSWER HERE", prose)


def fill_notebook(text: str | bytes, **bodies: str | None) -> Any:
    """Return the notebook as JSON data, after `fill_code` and `fill_answers` on each cell."""
    notebook = json.loads(text)
    for cell in notebook["cells"]:
        cell["source"] = fill_answers(fill_code("".join(cell["source"]), **bodies))
    return notebook


def make_submission(bundle: ReleaseBundle, **bodies: str | None) -> dict[str, bytes]:
    """Return the scripts and `answers.md` of a submission, keyed by file name.

    Each exercise has its solution, unless `bodies` overrides it as in `fill_code`.
    """
    scripts = dict.fromkeys(task.script for task in bundle.all_tasks)
    files = {name: fill_code(bundle.files[name].decode(), **bodies).encode() for name in scripts}
    files["answers.md"] = fill_answers(bundle.files["answers.md"].decode()).encode()
    return files


def write_files(directory: Path, files: dict[str, bytes]) -> Path:
    for name, data in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(data)
    return directory
