"""Tests the per-student variant of the Pendulum experiment, and the grading of its saved run."""

import io
import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nbclient import NotebookClient

from autograder.grading.options import GradingOptions
from autograder.grading.results import PendingReason
from autograder.labs.gail.catalogue import FURTHER_WRONG
from autograder.submission.runs import read_embedded_runs, read_run
from common.demonstrations import load_demonstrations
from common.errors import KitError
from common.notebook_format import nbformat
from common.own_runs import build_download_link, save_run
from labs.gail.variant import (
    create_initial_kernel,
    create_mixing_matrix,
    select_student_demonstrations,
)
from tests.support.students import SOLUTION_BODIES, fill_notebook, make_submission, write_files

TASK = "own_experiment"
INTERRUPTED_RUN = """
import signal, threading
threading.Timer(2, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT]).start()
train(experiment, "--student bo --seed 1")
"""


@pytest.fixture
def grader(optional_task_grader):
    return optional_task_grader


@pytest.fixture(scope="module")
def run_arrays(optional_task_grader, tmp_path_factory):
    """The arrays that `labs.gail.experiment --student ada` saves, keyed by array name."""
    bundle = optional_task_grader.bundle
    directory = tmp_path_factory.mktemp("student")
    write_files(directory, bundle.files | make_submission(bundle))
    command = [sys.executable, "-E", "-m", "labs.gail.experiment", "--student", "ada"]
    subprocess.run([*command, "--no-live-plot"], cwd=directory, check=True)
    (path,) = directory.glob("results/*.npz")
    return dict(np.load(path))


def grade_run(grader, run_arrays, **bodies):
    buffer = io.BytesIO()
    np.savez(buffer, **run_arrays)
    files = make_submission(grader.bundle, **bodies) | {"results/run.npz": buffer.getvalue()}
    return grader.grade_submission(files)


@given(st.text("abcxyz019._@", min_size=1, max_size=12))
def test_variant_mixes_expert_episode_by_student_id(student):
    all_demonstrations = load_demonstrations(None, "Pendulum-v1")
    selected = select_student_demonstrations(all_demonstrations, student, 1)
    mixing_matrix = create_mixing_matrix(student)
    pairs = np.hstack([selected.observations @ np.linalg.pinv(mixing_matrix), selected.actions])
    episodes = all_demonstrations.pairs.reshape(-1, *pairs.shape)
    assert np.abs(episodes - pairs).max(axis=(1, 2)).min() < 1e-4
    assert np.array_equal(create_mixing_matrix(f" {student.upper()} "), mixing_matrix)
    assert not np.allclose(create_mixing_matrix(f"{student}x"), mixing_matrix, atol=0.1)


@given(st.floats(0, 1))
def test_read_run_rejects_truncated_file(tmp_path_factory, kept_fraction):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(tmp_path_factory.mktemp("run"))
        path = save_run("gail", TASK, "Ada", {"curve/": np.ones((2, 2))})
        data = path.read_bytes()
        link = build_download_link(path).encode()
    assert [run.student for run in read_embedded_runs("gail.ipynb", link)] == ["ada"]
    with pytest.raises(KitError, match="damaged"):
        read_run("run.npz", data[: int(kept_fraction * (len(data) - 1))])


@pytest.mark.slow
def test_run_earns_full_points_and_attaches_figure(grader, run_arrays):
    result = grade_run(grader, run_arrays)
    assert result.task_results[TASK].points == 28
    assert run_arrays["curve/GAIL from 1"][-1, 1] > run_arrays["curve/cloning from 1"][-1, 1]
    (figure,) = result.task_results["explain_experiment"].figures
    assert result.images[figure].startswith(b"\x89PNG")
    assert result.run_ids == ["ada"]


@pytest.mark.slow
def test_run_without_exercises_earns_zero(grader, run_arrays):
    result = grade_run(grader, run_arrays, **dict.fromkeys(SOLUTION_BODIES))
    assert result.task_results[TASK].points == 0


@pytest.mark.slow
def test_run_with_failing_exercise_is_pending(grader, run_arrays, monkeypatch):
    exercise, body, _ = FURTHER_WRONG["never applied"]
    monkeypatch.setattr(grader, "options", GradingOptions(curves=True))
    result = grade_run(grader, run_arrays, **{exercise: body}).task_results[TASK]
    assert result.points is None
    assert result.reason is PendingReason.FAILING_EXERCISES


@pytest.mark.parametrize("image", [b"\x89PNG a sketch", b"\x89PNG Matplotlib version 3"])
def test_image_does_not_count_as_run(grader, image):
    files = {"answers.md": b"## Task 4\n\nCheap.", "a.png": image}
    result = grader.grade_submission(files).task_results[TASK]
    assert result.points == 0
    assert result.messages[0].startswith("Not answered")


@pytest.mark.slow
def test_notebook_embeds_run_and_keeps_it_after_interrupted_rerun(grader, tmp_path):
    """On Colab, the notebook is the only file that persists after the session ends."""
    write_files(tmp_path, grader.bundle.files)
    text = json.dumps(fill_notebook(grader.bundle.files["gail.ipynb"]))
    notebook = nbformat.reads(text.replace("YOUR_ID", "bo"), as_version=4)
    notebook.cells = [cell for cell in notebook.cells if cell.id != "learning_curve_run"]
    run_index = [cell.id for cell in notebook.cells].index(f"{TASK}_run")
    notebook.cells.insert(run_index + 1, nbformat.v4.new_code_cell(INTERRUPTED_RUN))
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    assert "Stopped." in str(notebook.cells[run_index + 1].outputs)
    assert "Final returns" in str(notebook.cells[-1].outputs)

    del notebook.cells[run_index]  # A real rerun clears the output of the first run.
    result = grader.grade_submission({"gail.ipynb": nbformat.writes(notebook).encode()})
    assert result.task_results[TASK].points == 28
    assert result.run_ids == ["bo"]


def change_student_id(run_arrays):
    return run_arrays | {"student": "bo"}


def reset_to_initial_weights(run_arrays):
    labels = [name.removeprefix("curve/") for name in run_arrays if name.startswith("curve/")]
    kernels = {f"weights/{label}/2": create_initial_kernel("ada", label, 64) for label in labels}
    return run_arrays | kernels


def inflate_claimed_return(run_arrays):
    return run_arrays | {"curve/cloning from 1": np.array([[0, -150.0]])}


@pytest.mark.slow
@pytest.mark.parametrize(
    "forge_run", [change_student_id, reset_to_initial_weights, inflate_claimed_return]
)
def test_forged_run_earns_no_points(grader, run_arrays, forge_run):
    result = grade_run(grader, forge_run(run_arrays)).task_results[TASK]
    assert result.points in (0, None)
    assert result.fault == ""
