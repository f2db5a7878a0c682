"""Assembles a submission's files from its exercise bodies, extra cells and written answers."""

from __future__ import annotations

import json
import random
import textwrap
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from autograder.grading.bundle import ReleaseBundle
from tests.support.students import EXERCISES, LINE_NUMBERS_ANSWER, SOLUTION_BODIES, fill_code

PARAMETERS = dict(zip(EXERCISES, ["batch_size", "targets, logits", "logits"], strict=True))
WRITTEN_TASKS = ("explain_targets", "guided_cost_learning", "why_imitate")
MAIN_GUARD = 'if __name__ == "__main__":\n    run_script(main, Config)\n'
TOP_ANCHOR = "top"
TRAINING_ANCHOR = "learning_curve_run"
END_ANCHOR = "end"


def indent_code(text: str) -> str:
    return textwrap.indent(text, "    ")


class SubmissionBuilder:
    """The mutable state of one generated submission. Mutations edit its attributes."""

    def __init__(
        self, bundle: ReleaseBundle, rng: random.Random, bodies: Mapping[str, str]
    ) -> None:
        self.bundle = bundle
        self.rng = rng
        self.is_notebook = rng.random() < 0.6
        self.has_prose_in_cells = self.is_notebook and rng.random() < 0.7
        self.bodies = {name: bodies.get(name, SOLUTION_BODIES[name]) for name in EXERCISES}
        self.script_exercises = {
            name for name in EXERCISES if not self.is_notebook or rng.random() < 0.08
        }
        """The exercises that are answered in the script. The others are in the notebook."""
        self.cells_before = defaultdict[str, list[str]](list)
        """The extra code to insert before each exercise or anchor, keyed by its name."""
        self.cells_after = defaultdict[str, list[str]](list)
        self.prefixes = defaultdict[str, str](str)
        """The text that directly precedes a `def`, such as a decorator, keyed by exercise name."""
        self.answers = {name: f"My answer on {name}, by Bjørn." for name in WRITTEN_TASKS}
        self.answers["line_numbers"] = LINE_NUMBERS_ANSWER
        self.attachments = defaultdict[str, dict[str, Any]](dict)
        self.expected_images = defaultdict[str, list[bytes]](list)
        """The contents of the images that a task's result must list, keyed by task name."""
        self.extra_files: dict[str, bytes] = {}
        self.applied_mutations: list[str] = []

    def sample_mutations(
        self, mutations: Sequence[Callable[..., Any]], max_count: int
    ) -> list[Callable[..., Any]]:
        """Return a random sample of 0 to `max_count` of `mutations`.

        The sampled functions' names are appended to `applied_mutations`.
        """
        sampled = self.rng.sample(mutations, self.rng.randint(0, max_count))
        self.applied_mutations += [mutation.__name__ for mutation in sampled]
        return sampled

    def is_in_main_file(self, exercise: str) -> bool:
        """Return whether `exercise` is answered in the file that starts the training."""
        return not self.is_notebook or exercise not in self.script_exercises

    def build_files(self) -> dict[str, bytes]:
        files = {}
        if self.script_exercises:
            files["run_gail.py"] = self._build_script().encode()
        if self.is_notebook:
            files["gail.ipynb"] = json.dumps(self._build_notebook(), indent=1).encode()
        if not self.has_prose_in_cells:
            files["answers.md"] = self._build_answers_file().encode()
        return files | self.extra_files

    def _build_script(self) -> str:
        bodies = {
            name: self.bodies[name] if name in self.script_exercises else None for name in EXERCISES
        }
        text = fill_code(self.bundle.files["run_gail.py"].decode(), **bodies)
        offsets = [text.index(f"\ndef {name}(") + 1 for name in EXERCISES]
        offsets.append(text.index(MAIN_GUARD))
        # Inserting from the end keeps the earlier offsets valid.
        for index, name in reversed(list(enumerate(EXERCISES))):
            if name in self.script_exercises:
                start, end = offsets[index : index + 2]
                before = _join_statements(self.cells_before[name]) + self.prefixes[name]
                after = _join_statements(self.cells_after[name])
                text = text[:start] + before + text[start:end] + after + text[end:]
        if self.is_notebook:
            return text
        before_training = _join_statements(self.cells_before[TRAINING_ANCHOR])
        after_imports = _join_statements(self.cells_after[TOP_ANCHOR])
        after_training = self.cells_after[TRAINING_ANCHOR] + self.cells_after[END_ANCHOR]
        text = text.replace(MAIN_GUARD, before_training + MAIN_GUARD)
        text = text.replace("@dataclass", after_imports + "@dataclass", 1)
        return text + _join_statements(after_training)

    def _build_answers_file(self) -> str:
        text = self.bundle.files["answers.md"].decode()
        empty_rows = "\n".join(f"- G{number}:" for number in range(1, 13))
        text = text.replace(empty_rows, self.answers["line_numbers"])
        for name in WRITTEN_TASKS:
            text = text.replace("YOUR ANSWER HERE", self.answers[name], 1)
        return text

    def _build_notebook(self) -> Any:
        notebook = json.loads(self.bundle.files["gail.ipynb"])
        cells: list[Any] = []
        for cell in notebook["cells"]:
            anchor = self._get_anchor(cell["id"])
            _append_code_cells(cells, self.cells_before[anchor])
            cells.append(self._fill_cell(cell))
            _append_code_cells(cells, self.cells_after[anchor])
        _append_code_cells(cells, self.cells_after[END_ANCHOR])
        return notebook | {"cells": cells}

    def _get_anchor(self, cell_id: str) -> str:
        """Return the key of `cell_id` in `cells_before` and `cells_after`.

        Return "" for an exercise that is answered in the script, which then has the extra code.
        """
        if cell_id in self.script_exercises:
            return ""
        return TOP_ANCHOR if cell_id == "setup" else cell_id

    def _fill_cell(self, cell: Any) -> Any:
        """Return a copy of the released `cell` with its answer."""
        name = cell["id"]
        source = "".join(cell["source"])
        if name in EXERCISES and name not in self.script_exercises:
            source = self.prefixes[name] + fill_code(source, **{name: self.bodies[name]})
        elif name in self.answers and self.has_prose_in_cells:
            source = self.answers[name]
            cell = cell | {"attachments": self.attachments[name]}
        elif name == TRAINING_ANCHOR:
            source = 'train(run_gail, "--steps 512 --no-live-plot")'
        return cell | {"source": source.splitlines(keepends=True)}


def _join_statements(statements: Sequence[str]) -> str:
    return "".join(f"{statement}\n\n\n" for statement in statements)


def _append_code_cells(cells: list[Any], sources: Sequence[str]) -> None:
    first_index = len(cells)
    for offset, source in enumerate(sources):
        cell: dict[str, Any] = {
            "cell_type": "code",
            "metadata": {},
            "outputs": [],
            "execution_count": None,
            "id": f"own-{first_index}-{offset}",
            "source": source,
        }
        cells.append(cell)
