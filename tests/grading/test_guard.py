"""Tests that the attributes which `Guard` patches exist, and that removing one costs no points."""

import importlib
import pkgutil
import subprocess
import sys
from contextlib import closing

import pytest

import common.backend  # noqa: F401 (it sets TensorFlow's options before a test imports it)
from autograder.grading.grader import Grader
from autograder.grading.options import GradingOptions
from autograder.submission.guard import (
    NATIVE_WRITE_TARGETS,
    NO_OP_TARGETS,
    TRAINING_TARGETS,
    Guard,
)
from tests.support.students import EXERCISES, TARGETS, make_submission, write_files

STUDENT_STATEMENTS = {
    "deleted target": "import time\ndel time.sleep",
    "deleted owner": "del tf.saved_model",
    "rebound owner": "tf.summary = None",
    "immutable owner": "import h5py\nh5py.File = dict",
    "replaced module": "import sys, types\nsys.modules['h5py'] = types.ModuleType('h5py')",
    "local module": "import h5py",
    "local package": "import matplotlib.pyplot",
}
LOCAL_FILES = {
    "local module": {"h5py.py": b"FIRST = 1\nSECOND = 2\n"},
    "local package": {"matplotlib/pyplot.py": b"FIRST = 1\nSECOND = 2\n"},
}


@pytest.fixture
def guard(tmp_path, monkeypatch):
    """A guard without its audit hook, which could not be removed from the test process."""
    monkeypatch.setattr("autograder.submission.guard._install_audit_hook", lambda: None)
    guard = Guard(tmp_path, timeout=1)
    with guard.patch_stack:
        yield guard


@pytest.fixture(scope="module")
def exercise_grader(bundle):
    with closing(Grader(bundle, GradingOptions(curves=False))) as grader:
        yield grader


def make_correct_submission(bundle, statements):
    """Return a correct submission whose script runs `statements` before the first exercise."""
    files = make_submission(bundle)
    signature = f"\ndef {TARGETS}("
    script = files["run_gail.py"].decode()
    assert signature in script
    return files | {"run_gail.py": script.replace(signature, f"\n{statements}{signature}").encode()}


def test_guard_patches_and_restores_every_target(guard):
    targets = guard.build_patches().keys()
    assert targets >= {*NO_OP_TARGETS, *TRAINING_TARGETS, *NATIVE_WRITE_TARGETS}
    for target in targets:
        importlib.import_module(target.partition(":")[0])
        original_value = pkgutil.resolve_name(target)
        replacement = object()
        with guard.patch_stack:
            guard.patch_attribute(target, replacement)
            patched_value = pkgutil.resolve_name(target)
        assert patched_value is replacement, target
        assert pkgutil.resolve_name(target) is original_value, target


@pytest.mark.parametrize("target", ["time:missing", "time:missing.sleep", "os:path.missing"])
def test_patch_attribute_raises_for_missing_attribute(guard, target):
    with pytest.raises(AttributeError, match="missing"):
        guard.patch_attribute(target, None)


def test_patch_attribute_skips_unimported_module(guard):
    guard.patch_attribute("unimported_module:function", None)
    assert "unimported_module" not in sys.modules


def test_missing_target_keeps_other_restrictions(guard, monkeypatch):
    monkeypatch.delattr("importlib.reload")
    with guard.enforce_restrictions():
        active_guard = Guard.active
        arguments = sys.argv
    assert active_guard is guard
    assert arguments == guard.build_patches()["sys:argv"]


@pytest.mark.parametrize("case", STUDENT_STATEMENTS)
def test_removed_target_keeps_full_points(exercise_grader, bundle, case):
    files = make_correct_submission(bundle, STUDENT_STATEMENTS[case]) | LOCAL_FILES.get(case, {})
    task_results = exercise_grader.grade_submission(files).task_results
    expected = {task.name: task.points for task in bundle.tasks if task.name in EXERCISES}
    assert {name: task_results[name].points for name in EXERCISES} == expected


@pytest.mark.slow
def test_self_checks_pass_with_removed_targets(bundle, tmp_path):
    """In the self-checks, Keras imports the student's h5py.py before any `Guard` exists.

    That import order does not occur in the sandbox.
    """
    files = make_correct_submission(bundle, "\n".join(STUDENT_STATEMENTS.values()))
    for local_files in LOCAL_FILES.values():
        files |= local_files
    write_files(tmp_path, bundle.files | files)
    command = [sys.executable, "-m", "pytest"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "skipped" not in result.stdout
