"""Tests the grading of submissions with nonstandard scripts, notebooks and file names."""

import copy
import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autograder.grading.results import PendingReason
from autograder.labs.gail.catalogue import RIGHT, WRONG
from autograder.submission.cells import read_cells
from autograder.submission.parsed_submission import parse_submission
from common.errors import KitError
from tests.grading.conftest import list_task_points
from tests.support.students import (
    EXERCISES,
    LINE_NUMBERS_ANSWER,
    LOSS,
    REWARD,
    SOLUTION_BODIES,
    WRITTEN_ANSWER,
    fill_notebook,
    make_submission,
)

FULL_POINTS = [12, 8, 12, 10]
HELPER = (
    "SCALE = []\nSCALE.append(1.0)\n\n\ndef soft(x):\n    return SCALE[0] * np.logaddexp(0, x)\n"
)
SCRIPTS = {
    "CRLF and a byte-order result": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "calls at the top level": lambda text: text + "main(Config())\nname = input()\nplt.show()\n",
    "a missing library": lambda text: text + "import a_library_that_is_not_there\n",
    "shadowing globals": lambda text: text + "train = Config = student = pytest = logits = None\n",
    "changed settings and loop": lambda text: text.replace("rewards = discriminator", "rewards = -discriminator"),
    "a syntax error elsewhere": lambda text: text.replace("def main(config: Config) -> None:", "def main("),
    "an unclosed string elsewhere": lambda text: text.replace('saves results."""', "saves results."),
    "a helper and a constant": lambda text: text.replace("tf.nn.softplus(", "soft(") + HELPER,
    "an import at the end": lambda text: text.replace("tf.nn.softplus(", "sp(") + "from keras.ops import softplus as sp\n",
    "imports on one line": lambda text: text.replace("tf.nn.softplus(", "np.logaddexp(0, ") + "import numpy as np, absent; input()\n",
    "a later experiment": lambda text: text.replace("softplus(logits)", "softplus(logits) + eps") + "eps = 0\nfor eps in [1, 2]:\n    main(eps)\n",
    "a star import": lambda text: text.replace("tf.nn.softplus(", "logaddexp(0, ") + "from numpy import *\n",
    "an assignment for a def": lambda text: text + "imitation_reward = tf.nn.softplus\n",
    "the stub's raise left below": lambda text: text.replace("softplus(logits)", "softplus(logits)\n    raise NotImplementedError"),
    "a decorator": lambda text: text.replace("def discriminator_loss", "@tf.function\ndef discriminator_loss"),
    "a breakpoint and a log file": lambda text: text.replace("    return tf.nn.softplus", "    breakpoint()\n    print(logits, file=open('log', 'a'))\n    return tf.nn.softplus"),
    "NumPy behaviour": lambda text: text.replace("softplus(logits)", "softplus(logits.T).T") + "tf.experimental.numpy.experimental_enable_numpy_behavior()\n",
}  # fmt: skip


def grade_points(grader, files, recency=None):
    return list_task_points(grader.grade_submission(files, recency))


@pytest.mark.parametrize("case", SCRIPTS)
def test_irregular_script_earns_full_points(quick_grader, bundle, case):
    files = make_submission(bundle)
    changed = SCRIPTS[case](files["run_gail.py"].decode()).encode()
    assert changed != files["run_gail.py"]
    assert grade_points(quick_grader, files | {"run_gail.py": changed})[:4] == FULL_POINTS


def make_code_cell(source):
    return {"cell_type": "code", "source": source, "metadata": {}}


def find_cell(cells, name):
    return next(cell for cell in cells if cell["id"] == name)


NOTEBOOKS = {
    "as it is": lambda cells, stubs: None,
    "a stub copied below": lambda cells, stubs: cells.append(find_cell(stubs, REWARD)),
    "an answer copied": lambda cells, stubs: cells.append(copy.deepcopy(find_cell(cells, LOSS))),
    "the imports deleted": lambda cells, stubs: cells.remove(find_cell(cells, "setup")),
    "a heading deleted": lambda cells, stubs: cells.remove(find_cell(cells, "why_imitate_task")),
    "code turned into markdown": lambda cells, stubs: find_cell(cells, LOSS).update(cell_type="markdown"),
    "prose turned into code": lambda cells, stubs: find_cell(cells, "why_imitate").update(cell_type="code"),
    "line numbers turned into code": lambda cells, stubs: find_cell(cells, "line_numbers").update(cell_type="code"),
    "metadata stripped": lambda cells, stubs: [cell.pop("metadata") for cell in cells],
    "magics": lambda cells, stubs: find_cell(cells, LOSS).update(source="%%time\n!ls\n%pip install x\ntf.ones?\n" + find_cell(cells, LOSS)["source"]),
    "an endless cell": lambda cells, stubs: cells.insert(2, make_code_cell("while True:\n    print(1)")),
    "a broken cell": lambda cells, stubs: cells.append(make_code_cell("def imitation_reward(:")),
    "an earlier, wrong try": lambda cells, stubs: cells.insert(2, make_code_cell("def imitation_reward(x):\n    return x")),
}  # fmt: skip


@pytest.mark.parametrize("case", NOTEBOOKS)
def test_irregular_notebook_among_released_files_earns_full_points(quick_grader, bundle, case):
    notebook = fill_notebook(bundle.files["gail.ipynb"])
    NOTEBOOKS[case](notebook["cells"], json.loads(bundle.files["gail.ipynb"])["cells"])
    grading = quick_grader.grade_submission(
        bundle.files | {"gail (1).ipynb": json.dumps(notebook).encode()}
    )
    assert list_task_points(grading)[:4] == FULL_POINTS
    assert (
        grading.task_results["why_imitate"].answer
        == grading.task_results["guided_cost_learning"].answer
        == WRITTEN_ANSWER
    )


def make_notebook(bundle, **bodies):
    return {"gail.ipynb": json.dumps(fill_notebook(bundle.files["gail.ipynb"], **bodies)).encode()}


def test_answers_split_between_script_and_notebook_earn_full_points(quick_grader, bundle):
    files = make_submission(bundle, **{REWARD: None}) | make_notebook(bundle, **{LOSS: None})
    assert grade_points(quick_grader, files)[:4] == FULL_POINTS


def test_two_versions_need_review_only_if_their_points_differ(quick_grader, bundle):
    both_right = make_submission(bundle) | make_notebook(bundle, **{REWARD: RIGHT["logaddexp"][1]})
    assert grade_points(quick_grader, both_right)[:4] == FULL_POINTS
    one_wrong = make_submission(bundle) | make_notebook(bundle, **{REWARD: WRONG["-log D"][1]})
    grading = quick_grader.grade_submission(one_wrong)
    assert list_task_points(grading)[:4] == [12, 8, 12, None]
    assert grading.task_results[REWARD].reason is PendingReason.DIFFERENT_VERSIONS
    assert grading.task_results[REWARD].needs_review
    assert grade_points(quick_grader, one_wrong, {"gail.ipynb": 1})[:4] == [12, 8, 12, 0]


def test_grader_loads_student_module_but_not_modified_common(quick_grader, bundle):
    files = make_submission(bundle, **{REWARD: "from mine import soft\nreturn soft(logits)"})
    files |= {"mine.py": f"import numpy as np\n{HELPER}".encode(), "common/backend.py": b"1 / 0"}
    assert grade_points(quick_grader, files)[:4] == FULL_POINTS


@pytest.mark.parametrize(
    ("module", "files"),
    [
        ("mine", {"mine-1.py": HELPER}),
        ("tools.mine", {"lab/tools/mine.py": HELPER}),
        ("mine", {"a/mine.py": "soft = abs", "mine.py": HELPER + "input()"}),
        ("run_gail", {"run_gail.py": HELPER + "def imitation_reward(x): ..."}),
    ],
)
def test_student_module_import_is_resolved(quick_grader, bundle, module, files):
    notebook = make_notebook(bundle, **{REWARD: f"from {module} import soft\nreturn soft(logits)"})
    files = {name: f"import numpy as np\n{text}".encode() for name, text in files.items()}
    assert grade_points(quick_grader, notebook | files)[:4] == FULL_POINTS


@pytest.mark.parametrize(
    ("script", "answers"),
    [("submit.py", "answers.Rmd"), ("run_gail", "answers"), ("run_gail.py.txt", "README.md")],
)
def test_renamed_files_earn_full_points(quick_grader, bundle, script, answers):
    files = dict(zip([script, answers], make_submission(bundle).values(), strict=True))
    assert grade_points(quick_grader, files)[:4] == FULL_POINTS


@pytest.mark.parametrize(
    "heading", ["Task 4 - Why", "Task 4. Why", "## Question 4", "## 4. Why", "## Task 4a", ""]
)
def test_answer_under_nonstandard_heading_stays_pending(quick_grader, heading):
    text = f"## Task 3\n\nUse a cost.\n\n{heading}\n\n**Task 3** needed a cost, which is hard to write.\n"
    results = quick_grader.grade_submission({"answers.txt": text.encode()}).task_results
    assert results["why_imitate"].points is None
    assert ("hard to write" in results["why_imitate"].answer) == (
        heading[:1] == "T" or "Question" in heading
    )


def test_line_numbers_in_comment_stay_pending(quick_grader, bundle):
    script = (
        make_submission(bundle)["run_gail.py"]
        + "".join(f"# {line}\n" for line in LINE_NUMBERS_ANSWER.split("\n")).encode()
    )
    assert grade_points(quick_grader, {"run_gail.py": script})[0] is None


def test_hard_coded_self_check_values_score_zero(quick_grader, bundle):
    table = "{-100: 0, -2: 0.1269, 0: 0.6931, 2: 2.1269, 50: 50, 100: 100}"
    body = f"return [[{table}.get(x, 0)] for x in logits.numpy().ravel().tolist()]"
    assert grade_points(quick_grader, make_submission(bundle, **{REWARD: body}))[3] == 0


def test_infinite_loop_fails_one_exercise_and_is_not_cached(quick_grader, bundle):
    grading = quick_grader.grade_submission(
        make_submission(bundle, **{LOSS: "while True:\n    pass"})
    )
    assert list_task_points(grading)[:4] == [12, 8, 0, 10]
    assert not grading.is_repeatable


def test_written_answer_in_comments_stays_pending(quick_grader, bundle):
    remarks = "".join(
        f"# Task 4, point {n}: a reward for polite driving is hard to write.\n" for n in range(5)
    )
    grading = quick_grader.grade_submission(
        {"run_gail.py": make_submission(bundle)["run_gail.py"] + remarks.encode()}
    )
    assert grading.task_results["why_imitate"].reason is PendingReason.MISPLACED_ANSWER
    assert grading.task_results["why_imitate"].points is None
    assert grading.task_results[LOSS].points == 12


def test_pdf_submission_leaves_all_tasks_pending(quick_grader, bundle):
    for extra in ({}, bundle.files):
        grading = quick_grader.grade_submission(
            extra | {"answers.pdf": b"%PDF-1.7 an invented report"}
        )
        assert all(result.points is None for result in grading.task_results.values())
        assert grading.manual_review_files == ["answers.pdf"]


@pytest.mark.parametrize(
    "files",
    [
        {},
        {"gail.ipynb": b'{"cells": [{"sour'},
        {"answers.md": b"My answers, with no heading at all. " * 3},
    ],
)
def test_unparsable_submission_leaves_all_tasks_pending(quick_grader, files):
    assert all(
        result.points is None
        for result in quick_grader.grade_submission(files).task_results.values()
    )


@given(st.integers(0, 9000), st.integers(0, 40), st.text("()\"'\n\t :#\\@%x\0", max_size=4))
def test_parser_finds_exercises_below_corrupt_code(bundle, position, length, noise):
    script = make_submission(bundle)["run_gail.py"].decode()
    start, end = script.index("class Discriminator"), script.index("def main")
    position = start + position % (end - start - length)
    damaged = script[:position] + noise + script[position + length :]
    submission = parse_submission({"run_gail.py": damaged.encode()}, bundle.outline)
    for name in EXERCISES:
        candidate = submission.candidates[name]["run_gail.py"]
        assert not candidate.error
        assert SOLUTION_BODIES[name].split("\n")[-1] in candidate.listing


JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["source", "cell_type", "metadata", "nbgrader"]), inner)
    ),
    max_leaves=8,
)


@given(JSON)
def test_arbitrary_json_parses_as_notebook_or_raises_kit_error(cells):
    with suppress(KitError):
        assert all(
            isinstance(cell.text, str)
            for cell in read_cells("x.ipynb", json.dumps({"cells": cells}), {})
        )
