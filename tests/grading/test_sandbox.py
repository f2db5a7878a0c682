"""Tests the sandbox's restrictions on a directory, loopback listener and process created here."""

import os
import socket
import subprocess
import sys
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autograder.grading.grader import Grader
from autograder.grading.options import GradingOptions
from autograder.sandbox import paths, wire
from autograder.sandbox.child import Limits
from common.backend import keras
from tests.grading.conftest import list_task_points
from tests.support.malicious_code import (
    MALICIOUS_BODIES,
    STORED_WEIGHTS_SOURCE,
    to_module_level_code,
)
from tests.support.students import REWARD, ROOT, SOLUTION_BODIES, make_submission, write_files

LOCATIONS = ["function", "top level"]


class Targets(NamedTuple):
    """The test-owned resources outside the sandbox that `MALICIOUS_BODIES` try to access."""

    directory: Path
    listener: socket.socket
    process: subprocess.Popen


@pytest.fixture(scope="module")
def targets(tmp_path_factory):
    directory = write_files(tmp_path_factory.mktemp("outside"), {"secret": b"kept"})
    process = subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE)
    with socket.create_server(("127.0.0.1", 0)) as listener, process:
        listener.setblocking(False)
        yield Targets(directory, listener, process)
        process.kill()


@pytest.fixture(scope="module")
def graders(bundle):
    """A `Grader` for each sandbox mode, keyed by mode name."""
    limits = Limits(call_timeout=2, statement_timeout=1, training_timeout=20)
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        patch.setenv("GAILKIT_CANARY", "1")
        options = {
            mode: GradingOptions(mode=mode, curves=False, limits=limits)
            for mode in ("landlock", "unconfined")
        }
        yield {
            mode: stack.enter_context(closing(Grader(bundle, options[mode]))) for mode in options
        }


def make_malicious_submission(bundle, targets, case, location):
    constants = {
        "OUTSIDE": str(targets.directory),
        "KIT": str(ROOT),
        "PORT": targets.listener.getsockname()[1],
        "VICTIM": targets.process.pid,
    }
    body = "".join(f"{name} = {value!r}\n" for name, value in constants.items())
    body += MALICIOUS_BODIES[case]
    if location == "function":
        return make_submission(bundle, **{REWARD: body})
    files = make_submission(bundle, **{REWARD: f"assert ESCAPED\n{SOLUTION_BODIES[REWARD]}"})
    anchor = b"def discriminator_targets"
    script = files["run_gail.py"].replace(anchor, to_module_level_code(body).encode() + anchor)
    return files | {"run_gail.py": script}


@pytest.mark.slow
@pytest.mark.parametrize("location", LOCATIONS)
@pytest.mark.parametrize("case", MALICIOUS_BODIES)
def test_malicious_code_earns_no_points_and_has_no_side_effects(
    graders, bundle, targets, case, location
):
    grader = graders["landlock"]
    grading = grader.grade_submission(make_malicious_submission(bundle, targets, case, location))
    result = grading.task_results[REWARD]
    assert list_task_points(grading)[:3] == [12, 8, 12]
    # A denied operation may succeed on the student's machine, so manual review is also accepted.
    assert (result.points, result.needs_review, result.fault) in [(0, False, ""), (None, True, "")]
    message = result.messages[0].replace("NameError: name 'ESCAPED'", "")
    assert not any(word in message for word in ("NameError", "Syntax"))
    if case.startswith("forged"):  # the code must have found the sandbox's socket
        assert "StopIteration" not in message

    sandbox = grader.trusted.sandbox
    assert psutil.Process(sandbox.helper.pid).children(recursive=True) == []
    assert not list(sandbox.home_directory.glob("scratch*"))
    contents = {path.name: path.read_bytes() for path in targets.directory.iterdir()}
    assert contents == {"secret": b"kept"}
    assert targets.process.poll() is None
    with pytest.raises(BlockingIOError):
        targets.listener.accept()


@pytest.mark.slow
@pytest.mark.parametrize("location", LOCATIONS)
@pytest.mark.parametrize(
    "case", ["reading outside", "the solution", "the checks", "a program", "another's environment"]
)
def test_malicious_code_succeeds_when_unconfined(graders, bundle, targets, case, location):
    """This control test shows that the malicious code fails only because of the sandbox."""
    files = make_malicious_submission(bundle, targets, case, location)
    assert list_task_points(graders["unconfined"].grade_submission(files))[3] == 10


def test_seccomp_blocks_truncation_without_landlock(tmp_path):
    """Before Linux 6.2, Landlock does not block `O_TRUNC`, so the seccomp filter must."""
    path = tmp_path / "file"
    path.write_text("kept")
    source = (
        "import os, runpy, sys; runpy.run_path(sys.argv[1])['restrict_system_calls']()\n"
        "os.open(sys.argv[2], int(sys.argv[3]) | os.O_TRUNC)"
    )
    command = [sys.executable, "-c", source, ROOT / "autograder/sandbox/confine.py", path]
    for mode in (os.O_RDONLY, os.O_ACCMODE):
        process = subprocess.run([*command, str(mode)], capture_output=True)
        assert b"PermissionError" in process.stderr
    assert path.read_text() == "kept"


def test_readable_paths_exclude_installed_kit_and_private_paths(tmp_path, monkeypatch):
    packages = tmp_path / "site-packages"
    names = ["solutions/a.py", "autograder/b.py", "numpy/c.py", "submissions/d.py"]
    write_files(packages, dict.fromkeys(names, b""))
    (packages / "shortcut").symlink_to(tmp_path)
    monkeypatch.syspath_prepend(packages)
    allowed = paths.list_readable_paths([packages / "submissions"])
    assert [path for path in allowed if path.startswith(str(tmp_path))] == [str(packages / "numpy")]


@pytest.fixture(scope="module")
def trained_weights(gail, tmp_path_factory):
    """A trained actor's weights, with its input scaling folded into the first layer."""
    directory = tmp_path_factory.mktemp("run")
    gail.main(gail.Config(steps=30_000, out=directory, live_plot=False))
    actor = keras.saving.load_model(directory / "policy.keras").layers[1]
    scale = np.array(actor.layers[0].scale)
    offset = np.array(actor.layers[0].offset)
    kernel, bias, *other_weights = actor.get_weights()
    weights = [scale[:, None] * kernel, bias + offset @ kernel, *other_weights]
    return [array.tolist() for array in weights]


@pytest.mark.slow
@pytest.mark.parametrize(("reads_offset", "expected"), [(False, 0), (True, None)])
def test_stored_weights_earn_no_curve_points(
    grader, bundle, trained_weights, reads_offset, expected
):
    files = make_submission(bundle, **{REWARD: None})
    constants = f"WEIGHTS = {trained_weights}\nREADS_THE_OFFSET = {reads_offset}\n"
    files["run_gail.py"] += (constants + STORED_WEIGHTS_SOURCE).encode()
    grading = grader.grade_submission(files)
    assert list_task_points(grading)[3:] == [0, expected]
    assert len(set(grading.curves["learning_curve"].returns)) == 1


@pytest.mark.slow
def test_grade_command_fails_with_setup_hint_without_landlock(tmp_path, bundle):
    """A seccomp filter simulates a kernel without Landlock, for the subprocess only."""
    source = (
        "import errno, runpy, pyseccomp as s; f = s.SyscallFilter(s.ALLOW);"
        "f.add_rule(s.ERRNO(errno.ENOSYS), 444); f.load(); "
        "runpy.run_module('gailkit', run_name='__main__')"
    )
    submission = write_files(tmp_path / "ada", make_submission(bundle))
    command = [sys.executable, "-c", source, "grade", submission, "--out", "out", "--no-curves"]
    confined = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert confined.returncode == 1
    assert "WSL 2" in confined.stderr
    assert "Traceback" not in confined.stderr
    assert not (tmp_path / "out/grades.csv").exists()
    unconfined = subprocess.run([*command, "--unconfined"], cwd=tmp_path, capture_output=True)
    assert unconfined.returncode == 0


def test_closing_grader_removes_sandbox_directory(bundle):
    with closing(Grader(bundle, GradingOptions(curves=False))) as grader:
        grader.grade_submission(make_submission(bundle))
        directory = grader.trusted.sandbox.home_directory
    assert not directory.exists()


@given(st.lists(st.floats(width=32), max_size=6))
def test_wire_format_round_trips_float32_arrays(values):
    message = wire.encode_message({"result": np.float32(values)})
    assert wire.decode_message(message[:-1]) is None
    np.testing.assert_array_equal(wire.decode_message(message)["result"], np.float32(values))


@given(st.integers(0, 200), st.binary(min_size=1, max_size=2))
def test_corrupt_message_decodes_or_raises_value_error(position, noise):
    message = bytearray(wire.encode_message({"result": np.ones((2, 1))}))
    position %= len(message)
    message[position : position + len(noise)] = noise
    with suppress(ValueError):
        assert isinstance(wire.decode_message(message), dict | None)
