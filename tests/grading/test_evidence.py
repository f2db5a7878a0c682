"""Tests that the grader deducts points only for a failure that the student's answer caused.

A failure with an uncertain cause leaves the task pending for review, with a `PendingReason`.
"""

import json

import pytest

from autograder.grading.results import PendingReason
from autograder.labs.gail.catalogue import SWAPPED, WRONG
from tests.grading.conftest import list_task_points
from tests.support import untidy
from tests.support.students import (
    LINE_NUMBERS_ANSWER,
    LOSS,
    REWARD,
    SOLUTION_BODIES,
    TARGETS,
    fill_answers,
    fill_notebook,
    make_submission,
)
from tests.support.untidy import oracles
from tests.support.untidy.file_mutations import to_docx

RIGHT_REWARD = "def imitation_reward(x):\n    return tf.nn.softplus(x)"
PDF = b"%PDF-1.7 an invented report"
DAMAGED_ZIP = b"PK\3\4\0 cut off"


def make_notebook(bundle, body, above=(), below=(), at_end=()):
    """Return the files of a notebook submission in which `imitation_reward` has `body`.

    `above` and `below` are the sources of extra cells around that function's cell, and `at_end` the
    sources of extra cells at the end of the notebook.
    """
    notebook = fill_notebook(bundle.files["gail.ipynb"], **{REWARD: body})
    cells = notebook["cells"]
    reward_index = [cell["id"] for cell in cells].index(REWARD)
    for index, sources in (len(cells), at_end), (reward_index + 1, below), (reward_index, above):
        cells[index:index] = [{"cell_type": "code", "source": source} for source in sources]
    return {"gail.ipynb": json.dumps(notebook).encode()}


def grade_points(grader, files, recency=None):
    return list_task_points(grader.grade_submission(files, recency))


# Case name -> (reward function body, extra cells, expected points, expected message fragment).
REWARDS = {
    "a typo": ("return tf.nn.softplus(logit)", {}, 0, "NameError"),
    "a typo beside a star": ("return tf.nn.softplus(logit)", {"above": ["from math import *"]}, 0, "NameError"),
    "a typo in a helper": ("return soft(logits)", {"above": ["soft = tf.nn.softplos"]}, 0, "softplos"),
    "a deleted cell": ("return my_helper(logits)", {}, None, "deleted"),
    "a missing library": ("return absent.soft(logits)", {"above": ["import absent"]}, None, "No module named 'absent'"),
    "an import that was caught": ("return absent.soft(logits)", {"above": ["try:\n    import absent\nexcept ImportError:\n    absent = None"]}, None, "No module named"),
    "an import inside": ("import absent", {}, None, "library"),
    "a missing file": ("return K * tf.nn.softplus(logits)", {"above": ["K = 0\nK = float(open('k.txt').read())"]}, None, "k.txt"),
    "a typed value": ("return K * tf.nn.softplus(logits)", {"above": ["K = float(input())"]}, None, "input"),
    "a slow helper": ("return K * tf.nn.softplus(logits)", {"above": ["K = 0\nwhile K < 1:\n    K += 0"]}, None, "seconds"),
    "cells run out of order": ("return soft(logits)", {"above": ["soft = ops.softplus", "from keras import ops"]}, None, "ops"),
    "a mended copy below": ("return logits", {"at_end": [RIGHT_REWARD]}, None, "earns more"),
    "a constant mended below": ("return K * tf.nn.softplus(logits)", {"above": ["K = 2"], "below": ["K = 1"]}, None, "earns more"),
    "another name": (None, {"below": [RIGHT_REWARD.replace("imitation", "my")]}, None, "may hold one"),
    "open, beside a run": (None, {"below": ["train(run_gail, '--seed 1')\n!ls\nimport os"]}, 0, "Not answered"),
    "wrong, beside trouble of no concern": ("return logits * 0", {"above": ["import absent", "input()", "x = open('k')"]}, 0, "does not depend"),
    "a helper after training": ("return soft(logits)", {"at_end": ["soft = tf.nn.softplus", "soft = 3"]}, 10, ""),
    "a statement that ends Python": (SOLUTION_BODIES[REWARD], {"above": ["import os\nos._exit(0)"]}, 10, ""),
    "an import that the notebook lacks": ("return partial(tf.nn.softplus)(logits)", {}, 10, ""),
    "a whole script in a cell": (None, {"above": [f"%%writefile run_gail.py\nimport tensorflow as tf\n{RIGHT_REWARD}"]}, 10, ""),
    "compiled by the student": ("return soft(logits)", {"above": ["@tf.function\ndef soft(x):\n    if tf.size(x) > 0:\n        x = tf.nn.softplus(x)\n    return x"]}, 10, ""),
}  # fmt: skip


@pytest.mark.parametrize("case", REWARDS)
def test_notebook_failure_is_final_only_with_evidence(quick_grader, bundle, case):
    body, cells, expected, fragment = REWARDS[case]
    grading = quick_grader.grade_submission(make_notebook(bundle, body, **cells))
    result = grading.task_results[REWARD]
    assert list_task_points(grading)[:4] == [12, 8, 12, expected]
    assert fragment in "".join(result.messages)
    assert bool(fragment) == bool(result.messages)
    if expected is None:
        is_answered = body is not None
        reason = PendingReason.UNCERTAIN_FAILURE if is_answered else PendingReason.MISPLACED_ANSWER
        assert (result.reason, result.needs_review, result.files) == (reason, True, ["gail.ipynb"])
    else:
        assert (result.reason, result.needs_review, result.files) == (None, False, [])


def test_undefined_name_in_script_scores_zero(quick_grader, bundle):
    files = make_submission(bundle, **{REWARD: "return my_helper(logits)"})
    assert grade_points(quick_grader, files)[3] == 0


@pytest.mark.slow
def test_student_patches_do_not_affect_learning_check(grader, bundle):
    patches = (
        "run_gail.train = run_gail.Discriminator.update = None",
        "from common.learning import ppo\nppo.PPO.update = ppo.standardize_values = None",
        "tf.keras.backend.set_floatx('float64')\ntf.config.run_functions_eagerly(True)",
    )
    files = make_notebook(bundle, SOLUTION_BODIES[REWARD], patches)
    assert grade_points(grader, files) == [12, 8, 12, 10, 20]


def test_wrong_callee_defers_its_caller_to_review(quick_grader, bundle):
    body = "return [[discriminator_loss(tf.zeros((1, 1)), x[None])] for x in logits]"
    assert grade_points(quick_grader, make_submission(bundle, **{REWARD: body}))[2:4] == [12, 10]
    files = make_submission(bundle, **{REWARD: body, LOSS: WRONG["negated loss"][1]})
    assert grade_points(quick_grader, files)[2:4] == [0, None]


def test_quoted_code_never_replaces_executable_code(quick_grader, bundle):
    sketch = "```python\ndef imitation_reward(costs):\n    return -costs\n```"
    answers = {"b.md": fill_answers(bundle.files["answers.md"].decode(), prose=sketch).encode()}
    assert grade_points(quick_grader, make_submission(bundle) | answers, {"b.md": 1})[3] == 10
    assert (
        grade_points(quick_grader, make_submission(bundle, **{REWARD: None}) | answers)[3] is None
    )


@pytest.mark.parametrize("library", ["pandas", "scipy.stats", "sklearn.metrics", "matplotlib.cm"])
def test_exercise_can_import_installed_library(quick_grader, bundle, library):
    """The sandbox blocks Keras from importing `library`, but must let an exercise import it."""
    body = f"import {library}\n{SOLUTION_BODIES[REWARD]}"
    assert grade_points(quick_grader, make_submission(bundle, **{REWARD: body}))[3] == 10


ROW_LOSSES = "losses = tf.nn.softplus(logits) - targets * logits\n"


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("return 2 * tf.reduce_mean(losses)", "return tf.reduce_mean(losses[targets > 0]) + tf.reduce_mean(losses[targets < 1])", 6),
        ("return tf.reduce_mean(losses)", "return tf.reduce_mean(tf.split(losses, 2))", 12),
    ],
)  # fmt: skip
def test_losses_equal_on_balanced_batches_earn_equal_points(
    quick_grader, bundle, first, second, expected
):
    submissions = [make_submission(bundle, **{LOSS: ROW_LOSSES + end}) for end in (first, second)]
    results = [quick_grader.grade_submission(files).task_results[LOSS] for files in submissions]
    assert [result.points for result in results] == [expected, expected]
    assert ("must take any batch" in results[1].messages[0]) == (expected == 12)


@pytest.mark.parametrize(
    ("name", "data", "recency", "expected"),
    [
        ("report.pdf", PDF, 0, [12, 0, 12, 10]),
        ("report.pdf", PDF, 1, [None, None, 12, 10]),
        ("new.zip", DAMAGED_ZIP, -1, [12, 0, 12, 10]),
        ("new.zip", DAMAGED_ZIP, 0, [12, None, 12, 10]),
        ("new.zip", DAMAGED_ZIP, 1, [None] * 4),
        ("gail.ipynb", b"", 1, [None] * 4),
        ("work.npy", b"7z\xbc\xaf\x27\x1c\0\4", 1, [None] * 4),
        ("work.py", b"\x93NUMPY\1\0", 1, [12, 0, 12, 10]),
    ],
)
def test_unparsed_file_defers_grades_it_could_change(
    quick_grader, bundle, name, data, recency, expected
):
    files = make_submission(bundle, **{TARGETS: SWAPPED}) | {name: data}
    grading = quick_grader.grade_submission(files, {name: recency})
    assert list_task_points(grading)[:4] == expected
    for result in grading.task_results.values():
        if result.needs_review:
            assert result.reason is PendingReason.UNREAD_FILE
            assert name in result.files


@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        ({}, 0),
        ({"runs/a/curve.csv": b"env_steps,seconds,mean_return\n512,1,-900\n"}, 0),
        ({"scan.jpg": b"\xff\xd8\xff\xe0"}, None),
        ({"formulas.docx": to_docx("")}, None),
        ({"answers.csv": b"Cheap."}, None),
        ({"mine.py": b"x = 1  # demos"}, None),
        ({"mine.py": b"answer = 'Cheap demos'"}, None),
    ],
)
def test_blank_answer_scores_zero_only_without_other_content(quick_grader, bundle, extra, expected):
    script = make_submission(bundle, **{REWARD: "return tf.nn.softplus(logits)"})["run_gail.py"]
    result = quick_grader.grade_submission({"run_gail.py": script} | extra).task_results[
        "why_imitate"
    ]
    assert (result.points, result.files) == (expected, [*extra] if expected is None else [])


@pytest.mark.parametrize(
    ("second", "prose", "expected"),
    [
        ("G2: 1", "Mine.", 11),
        ("G2: 1 (the loop)", "Mine.", 11),
        ("G2:", "Mine.", 11),
        ("G2:", "I forgot G2, which is 195.", None),
        ("G2: from 1 to K (train, 195)", "Mine.", None),
        ("G2: the for loop", "Mine.", None),
    ],
)
def test_line_numbers_lose_points_only_if_fully_parsed(
    quick_grader, bundle, second, prose, expected
):
    lines = "\n".join(second if "G2:" in line else line for line in LINE_NUMBERS_ANSWER.split("\n"))
    text = fill_answers(bundle.files["answers.md"].decode(), lines, prose)
    assert (
        list_task_points(quick_grader.grade_submission({"answers.md": text.encode()}))[0]
        == expected
    )


def test_name_supplied_by_released_script_adds_remark(quick_grader):
    script = b"def imitation_reward(logits):\n    return tf.nn.softplus(logits)"
    result = quick_grader.grade_submission({"mine.py": script}).task_results[REWARD]
    assert result.points == 10
    assert "does not define tf" in result.messages[0]


def list_seeds(quick_count, total_count):
    """Return `total_count` seeds, of which all but the first `quick_count` are marked as slow."""
    slow_seeds = range(quick_count, total_count)
    return [
        *range(quick_count),
        *(pytest.param(seed, marks=pytest.mark.slow) for seed in slow_seeds),
    ]


@pytest.mark.parametrize("seed", list_seeds(8, 60))
def test_mutated_correct_submission_earns_full_points(quick_grader, bundle, seed):
    draft = untidy.generate_submission(bundle, seed)
    files = oracles.unpack_submission(draft)
    grading = quick_grader.grade_submission(files)
    assert oracles.find_grading_errors_for_solution(draft, files, grading) == []
    assert list_task_points(grading)[:4] == [12, 8, 12, 10]


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "case"), list(enumerate(WRONG))[::2])
def test_mutated_wrong_submission_earns_same_points_as_plain_one(quick_grader, bundle, seed, case):
    bodies = dict([WRONG[case][:2]])
    draft = untidy.generate_submission(bundle, 100 + seed, bodies)
    mutated = quick_grader.grade_submission(oracles.unpack_submission(draft))
    plain = quick_grader.grade_submission(make_submission(bundle, **bodies))
    assert oracles.find_grading_errors_for_mistake(case, plain, mutated) == []


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1, 9])
def test_mutated_submission_runs_outside_grader(bundle, seed):
    assert oracles.is_runnable_locally(bundle, seed)
