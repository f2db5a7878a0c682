"""Times the `gail` lab as a plain nbgrader assignment, whose tests run in the student's kernel."""

from __future__ import annotations

import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from autograder.grading.bundle import ReleaseBundle
from common.notebook_format import nbformat
from gailkit.sources.cells import create_nbgrader_cell
from tests.support.courses import run_nbgrader
from tests.support.students import EXERCISES, write_files

CORE_COUNT = 2
SETUP_SOURCE = "import numpy as np\nimport run_gail\nfrom common.backend import tf"
EXERCISE_TEST_SOURCE = """
logits = np.float32(np.linspace(-100, 100, 40))[:, None]
expert, policy = discriminator_targets(20)
assert np.all(np.equal(expert, 1)) and np.all(np.equal(policy, 0))
targets = np.float32(np.arange(40) % 2)[:, None]
expected = np.mean(np.logaddexp(0, logits) - targets * logits)
assert np.isclose(discriminator_loss(tf.constant(targets), tf.constant(logits)), expected)
assert np.allclose(imitation_reward(tf.constant(logits)), np.logaddexp(0, logits), atol=1e-4)
"""
LEARNING_TEST_TEMPLATE = """
from common.demonstrations import load_demonstrations
from common.environments import make_environment, training_environment
from common.learning.evaluation import Evaluator
vars(run_gail).update({{name: globals()[name] for name in {exercises}}})
config = run_gail.Config(steps={steps})
rng = np.random.default_rng(0)
demonstrations = load_demonstrations(None, config.env)
environment = training_environment(config.env, config.num_envs, rng)
learner, discriminator = run_gail.initialise_models(environment, demonstrations, config, rng)
list(run_gail.train(environment, learner, discriminator, demonstrations, config, rng))
evaluator = Evaluator(learner.agent.policy, make_environment(config.env, 100, 0))
assert evaluator.evaluate(0).returns.mean() > -300
"""


def _list_test_sources(bundle: ReleaseBundle, curves: bool) -> list[str]:
    if not curves:
        return [EXERCISE_TEST_SOURCE]
    (steps,) = (int(task.limits["steps"]) for task in bundle.tasks if task.is_learning_check)
    return [EXERCISE_TEST_SOURCE, LEARNING_TEST_TEMPLATE.format(exercises=EXERCISES, steps=steps)]


def _build_notebook(submitted_path: Path, test_sources: list[str]) -> bytes:
    """Return a notebook with the exercises in `submitted_path`, and tests of one point each."""
    submitted = nbformat.reads(submitted_path.read_text(encoding="utf-8"), as_version=4)
    cells = [create_nbgrader_cell("code", "setup", SETUP_SOURCE)]
    cells += [cell for cell in submitted.cells if cell.id in EXERCISES]
    for index, source in enumerate(test_sources):
        cells.append(create_nbgrader_cell("code", f"test_{index}", source, 1))
    metadata = {"kernelspec": submitted.metadata.kernelspec}
    return json.dumps(nbformat.v4.new_notebook(cells=cells, metadata=metadata)).encode()


def measure_grading_time(bundle: ReleaseBundle, submissions_directory: Path, curves: bool) -> float:
    """Return the wall time in seconds for nbgrader to grade `submissions_directory`.

    The submissions are split evenly among `CORE_COUNT` parallel processes. With `curves`, the tests
    include a training run.
    """
    test_sources = _list_test_sources(bundle, curves)
    notebook_paths = sorted(submissions_directory.glob("*/gail/gail.ipynb"))
    source_files = {
        f"source/gail/{name}": data
        for name, data in bundle.files.items()
        if name.endswith((".py", ".npy", ".txt"))
    }
    source_files["source/gail/gail.ipynb"] = _build_notebook(notebook_paths[0], test_sources)
    source_files["nbgrader_config.py"] = b"c.ClearSolutions.enforce_metadata = False\n"

    courses = [submissions_directory.with_name(f"ordinary-{core}") for core in range(CORE_COUNT)]
    for core, course in enumerate(courses):
        shutil.rmtree(course, ignore_errors=True)
        files = dict(source_files)
        for path in notebook_paths[core::CORE_COUNT]:
            name = f"submitted/{path.relative_to(submissions_directory)}"
            files[name] = _build_notebook(path, test_sources)
        run_nbgrader(write_files(course, files), "generate_assignment", "gail")

    start_time = time.monotonic()
    with ThreadPoolExecutor(CORE_COUNT) as pool:
        list(pool.map(lambda course: run_nbgrader(course, "autograde", "gail"), courses))
    seconds = time.monotonic() - start_time
    max_score = len(test_sources)
    if not any(_has_full_score(course, max_score) for course in courses):
        raise RuntimeError(f"No student has the full score of {max_score}, so a test did not run.")
    return seconds


def _has_full_score(course_directory: Path, max_score: float) -> bool:
    run_nbgrader(course_directory, "export")
    grades = (course_directory / "grades.csv").read_text(encoding="utf-8")
    return f",{max_score:.1f},{max_score:.1f}" in grades
