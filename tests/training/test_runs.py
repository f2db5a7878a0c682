"""Tests complete training runs, through the command line and through the script's `main`."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from common.backend import keras, tf
from common.errors import KitError, exit_on_error
from gailkit import cli
from tests.support.runs import build_train_command, evaluate_saved_policy, read_curve

TIMEOUT_SECONDS = 120
STANDALONE_POLICY_CHECK = """
import keras, numpy, sys
policy = keras.saving.load_model(sys.argv[1])
actions = policy(numpy.random.default_rng(0).normal(0, 5, (999, 3))).numpy()
assert actions.shape == (999, 1) and abs(actions).max() == 2
assert "common" not in sys.modules
"""


def read_returns(directory):
    return [point["mean_return"] for point in read_curve(directory)]


def count_curve_points(directory):
    path = directory / "curve.csv"
    return len(path.read_text().splitlines()) - 1 if path.exists() else 0


def read_files(directory):
    return {path: path.read_bytes() for path in directory.iterdir()}


def wait_until(condition):
    """Poll `condition`, and return its first truthy result. Fail after `TIMEOUT_SECONDS`."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


@pytest.fixture
def run_in_process(tmp_path, monkeypatch):
    """A function that runs a `gailkit` subcommand in `tmp_path`, in this process to save time."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))  # Loading a lab extends `sys.path`.

    def run_command(command, *arguments):
        monkeypatch.setattr(sys, "argv", ["gailkit", *map(str, arguments)])
        with exit_on_error():
            command()

    return run_command


@pytest.mark.slow
def test_default_run_learns_and_saves_standalone_policy(gailkit, tmp_path):
    result = gailkit("train")
    assert (result.returncode, result.stderr) == (0, "")
    (directory,) = (tmp_path / "runs").iterdir()
    policy_path = directory / "policy.keras"
    assert read_returns(directory)[0] < -1000
    assert evaluate_saved_policy(policy_path) > -200
    assert json.loads((directory / "config.json").read_text())["format"] == 2
    assert Image.open(directory / "reward.png").size == (1000, 640)
    assert Image.open(directory / "swing_up.gif").n_frames > 20
    subprocess.run([sys.executable, "-c", STANDALONE_POLICY_CHECK, policy_path], check=True)


@pytest.mark.slow
def test_seed_determines_curve_and_results_are_never_overwritten(gailkit, run_in_process, tmp_path):
    arguments = ["gail", "--steps", 40_000]
    # These are separate processes, since the curve must be reproducible across them.
    assert gailkit("train", *arguments).returncode == 0
    assert gailkit("train", *arguments, "--no-live-plot").returncode == 0
    run_in_process(cli.COMMANDS["train"], *arguments, "--seed", 1)
    first_run, repeated_run, reseeded_run = sorted((tmp_path / "runs").iterdir())
    assert read_returns(first_run) == read_returns(repeated_run) != read_returns(reseeded_run)

    original_files = read_files(first_run)
    with pytest.raises(SystemExit, match="already holds"):
        run_in_process(cli.COMMANDS["train"], "--out", first_run)
    assert read_files(first_run) == original_files


@pytest.mark.slow
def test_interrupted_run_saves_curve_and_policy(tmp_path):
    command = build_train_command(tmp_path, "--steps", 10**8)
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as process:
        wait_until(lambda: count_curve_points(tmp_path) > 12)
        os.killpg(process.pid, signal.SIGINT)
        _, stderr = process.communicate(timeout=60)
    assert (process.returncode, stderr) == (130, b"")
    saved_policy_return = evaluate_saved_policy(tmp_path / "policy.keras")
    assert saved_policy_return == pytest.approx(read_returns(tmp_path)[-1], abs=80)
    assert (tmp_path / "reward.png").exists()


def run_xdotool(*arguments):
    return subprocess.run(["xdotool", *arguments], capture_output=True, text=True).stdout.split()


def find_plot_windows():
    return run_xdotool("search", "--onlyvisible", "--name", "GAIL training")


def wait_for_file_change(path):
    old_data = path.read_bytes()
    wait_until(lambda: path.read_bytes() not in (old_data, b""))


@pytest.mark.skipif(not shutil.which("Xvfb"), reason="needs Xvfb, openbox and xdotool")
@pytest.mark.slow
def test_training_continues_after_window_is_closed(tmp_path, monkeypatch):
    plot_path = tmp_path / "reward.png"
    server = subprocess.Popen(["Xvfb", "-displayfd", "1"], stdout=subprocess.PIPE, text=True)
    monkeypatch.setenv("DISPLAY", ":" + server.stdout.readline().strip())
    monkeypatch.delenv("MPLBACKEND")
    processes = [server, subprocess.Popen(["openbox"], stderr=subprocess.DEVNULL)]
    try:
        training = subprocess.Popen(build_train_command(tmp_path, "--steps", 10**8))
        processes.append(training)
        wait_until(plot_path.exists)
        window_id = wait_until(find_plot_windows)[0]
        run_xdotool("windowactivate", "--sync", window_id, "key", "alt+F4")
        wait_until(lambda: not find_plot_windows())
        for _ in range(2):
            wait_for_file_change(plot_path)
        assert training.poll() is None
    finally:
        for process in reversed(processes):
            process.terminate()
            process.communicate()


@pytest.mark.slow
def test_train_accepts_demonstrations_from_expert_command(gailkit, run_in_process, tmp_path):
    env_name = "MountainCarContinuous-v0"
    expert_options = "--sac.hidden-sizes 8 --sac.learning-starts 100 --steps 200 --episodes 2"
    run_in_process(cli.COMMANDS["expert"], env_name, *expert_options.split(), "--out", "expert")
    mean_return = json.loads((tmp_path / "expert/expert_traj.json").read_text())["mean_return"]

    train_options = "--expert expert/expert_traj.npy --steps 1000 --eval-episodes 2 --out run"
    result = gailkit("train", "--env", env_name, *train_options.split())
    assert (result.returncode, result.stderr) == (0, "")
    assert f"1,998 expert steps, mean return {mean_return:.0f}" in result.stdout
    assert keras.saving.load_model(tmp_path / "run/policy.keras").output_shape == (None, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--gamma 1.5", "gamma must be less than or equal to 1"),
        ("--ppo.learning-rate nan", "learning_rate must be a finite number"),
        ("--expert nowhere.npy", "Cannot read nowhere.npy"),
        ("--env Pusher-v5", "Pass --expert"),
        ("nolab", "no lab 'nolab'"),
    ],
)
@pytest.mark.filterwarnings("error")  # A warning would add lines to the output.
def test_invalid_option_exits_with_one_line_and_no_files(
    run_in_process, tmp_path, capfd, options, message
):
    with pytest.raises(SystemExit) as exit_info:
        run_in_process(cli.COMMANDS["train"], *options.split())
    assert message in exit_info.value.code
    assert "\n" not in exit_info.value.code
    assert capfd.readouterr().err == ""
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_invalid_option_ends_process_with_status_1(gailkit, tmp_path):
    result = gailkit("train", "--steps", 0)
    assert result.returncode == 1
    assert "steps must be greater than 0" in result.stderr
    assert result.stderr.count("\n") == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("finite_iterations", [10, 80], ids=["graph", "xla"])
@pytest.mark.slow
def test_nan_loss_stops_run_and_saves_finite_policy(gail, monkeypatch, tmp_path, finite_iterations):
    original_loss = gail.discriminator_loss
    call_count = tf.Variable(0)
    finite_call_count = finite_iterations * gail.Config().discriminator.updates

    def compute_diverging_loss(targets, logits):
        has_diverged = call_count.assign_add(1) > finite_call_count
        return original_loss(targets, logits) * tf.where(has_diverged, np.nan, 1.0)

    monkeypatch.setattr(gail, "discriminator_loss", compute_diverging_loss)
    with pytest.raises(KitError, match=r"discriminator_loss is nan.*likely cause"):
        gail.main(gail.Config(out=tmp_path))
    weights = keras.saving.load_model(tmp_path / "policy.keras").get_weights()
    assert all(np.isfinite(weight).all() for weight in weights)


@pytest.mark.slow
def test_eager_mode_exposes_values_and_matches_graph_mode(gail, monkeypatch, tmp_path):
    gail.main(gail.Config(out=tmp_path / "graph", steps=512))
    original_loss = gail.discriminator_loss
    recorded_logits = []

    def record_logits(targets, logits):
        recorded_logits.append(logits.numpy())
        return original_loss(targets, logits)

    monkeypatch.setattr(gail, "discriminator_loss", record_logits)
    with pytest.raises(KitError, match=rf"line \d+ of {Path(__file__).name}.*--eager"):
        gail.main(gail.Config(out=tmp_path / "eager", steps=512))
    gail.main(gail.Config(out=tmp_path / "eager", steps=512, eager=True))
    assert len(recorded_logits) == gail.Config().discriminator.updates
    expected_returns = read_returns(tmp_path / "graph")
    assert read_returns(tmp_path / "eager") == pytest.approx(expected_returns, abs=1)


@pytest.mark.slow
def test_training_succeeds_without_xla(gail, monkeypatch, tmp_path):
    original_function = tf.function

    def create_function_without_xla(*arguments, jit_compile=False, **options):
        assert not jit_compile
        return original_function(*arguments, **options)

    monkeypatch.setattr("tensorflow.function", create_function_without_xla)
    monkeypatch.setattr("tensorflow.test.is_built_with_xla", lambda: False)
    gail.main(gail.Config(out=tmp_path, steps=40_000))
    assert read_returns(tmp_path)[-1] > -300
