"""Tests the metrics of studies, and resuming a study or the training of an expert."""

import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.random import default_rng
from scipy import stats

from common.environments import make_environment
from common.errors import KitError
from common.labs import load_study
from common.learning.config import SACConfig
from common.learning.networks import Statistics
from common.learning.replay import ReplayBuffer
from common.learning.sac import SAC
from common.resuming import open_resumable_directory
from common.studies import metrics
from gailkit.checkpoints import get_state, restore_state
from gailkit.expert import ExpertConfig, ExpertSACConfig, create_expert, run_training_step
from tests.support.students import ROOT

STEPS = np.array([[0, 10, 20, 40]] * 2)


@given(arrays(float, st.integers(2, 9), elements=st.integers(-5000, 5000), unique=True))
def test_margin_of_error_matches_t_test_interval(values):
    low, high = stats.ttest_1samp(values, 0).confidence_interval(0.95)
    assert metrics.compute_margin_of_error(values) == pytest.approx((high - low) / 2)


def test_curve_metrics_match_known_values():
    scores = np.array([[0, 1, 0.5, 1], [0, 0.25, 0.5, 0.5]])
    assert metrics.compute_area_under_curve(STEPS, scores).tolist() == [27.5 / 40, 15 / 40]
    assert metrics.compute_steps_to_threshold(0.5, STEPS, scores).tolist() == [10, 20]
    steps_to_high_threshold = metrics.compute_steps_to_threshold(0.9, STEPS, scores)
    assert metrics.format_steps(steps_to_high_threshold) == "1 of 2 seeds"


def read_mean_returns(curve_path):
    return np.genfromtxt(curve_path, delimiter=",", names=True)["mean_return"].tolist()


@pytest.mark.slow
def test_study_resumes_on_dask_with_identical_curves(run_command, tmp_path):
    distributed = pytest.importorskip("distributed")
    study = load_study("init")

    def run_small_study(options):
        base_options = "--env Pendulum-v1 --epochs 10 --epoch-steps 512 --only random"
        return run_command(study.run_study, study.Config, f"{base_options} {options}").out

    run_small_study("--out run --seeds 1")
    curve_path = tmp_path / "run/curves/random_0.csv"
    original_mtime = curve_path.stat().st_mtime_ns
    cluster = distributed.LocalCluster(n_workers=1, threads_per_worker=1, dashboard_address=None)
    with cluster:
        scheduler_option = f"--scheduler {cluster.scheduler_address}"
        assert "1/1 random_1" in run_small_study(f"--out run --seeds 2 {scheduler_option}")
        run_small_study(f"--out other --seeds 1 {scheduler_option}")
    assert curve_path.stat().st_mtime_ns == original_mtime

    local_returns = read_mean_returns(curve_path)
    assert local_returns == read_mean_returns(tmp_path / "other/curves/random_0.csv")
    assert local_returns[0] != local_returns[-1]
    with pytest.raises(SystemExit, match=r"other settings \(epochs"):
        run_small_study("--out run --epochs 11")


@pytest.mark.parametrize("lab", ["gail", "init", "bayes", "visual"])
@pytest.mark.slow
def test_study_reproduces_published_table_from_published_curves(run_command, tmp_path, lab):
    published_directory = ROOT / "docs/studies" / lab
    output_directory = tmp_path / lab
    ignore_reports = shutil.ignore_patterns("*.md", "*.png")
    shutil.copytree(published_directory, output_directory, ignore=ignore_reports)
    last_seed_paths = published_directory.glob("curves/*_2.csv")
    settings = " ".join(path.stem.removesuffix("_2") for path in last_seed_paths)

    study = load_study(lab)
    output = run_command(study.run_study, study.Config, f"--out {lab} --only {settings}")
    assert output.out.startswith("|")
    tables = (output_directory / "table.md").read_text(encoding="utf-8")
    assert tables == (published_directory / "table.md").read_text(encoding="utf-8")
    page = published_directory.with_suffix(".md").read_text(encoding="utf-8")
    assert all(table in page for table in tables.split("\n\n"))
    expected_figures = {path.name for path in published_directory.glob("*.png")}
    assert {path.name for path in output_directory.glob("*.png")} == expected_figures


def test_resumable_directory_rejects_concurrent_job(tmp_path):
    def open_directory():
        return open_resumable_directory(tmp_path / "job", "job", [], {"seed": 0}, [])

    with open_directory(), pytest.raises(KitError, match="Another job"), open_directory():
        pass


def create_sac_and_buffer(seed):
    config = SACConfig(learning_starts=16, batch_size=8, buffer_size=40)
    env = make_environment("Pendulum-v1", num_envs=4, seed=0)
    sac = SAC(env, Statistics.neutral(3), (8,), 0.99, config, default_rng(seed))
    return sac, ReplayBuffer(40, 3, 1)


def test_sac_resumes_exactly_from_restored_state():
    original = create_sac_and_buffer(seed=0)
    restored = create_sac_and_buffer(seed=1)
    for _ in range(12):
        run_training_step(*original)
    restore_state(*restored, get_state(*original))
    for sac, buffer in (original, restored):
        sac.rng = default_rng(2)
        sac.environment.reset(3)
        run_training_step(sac, buffer)
        run_training_step(sac, buffer)
    np.testing.assert_equal(get_state(*restored), get_state(*original))


def test_expert_resumes_from_format_1_checkpoint(tmp_path, capsys):
    """`expert-format-1` was trained with the options below, and stores their legacy names."""
    directory = shutil.copytree(ROOT / "tests/labs/expert-format-1", tmp_path / "expert")
    sac = ExpertSACConfig(hidden_sizes=(8,), learning_starts=16, batch_size=8, buffer_size=400)
    before = dict(np.load(directory / "checkpoint.npz"))
    create_expert(ExpertConfig("Pendulum-v1", steps=168, episodes=2, out=directory, sac=sac))
    assert capsys.readouterr().out.startswith("168 steps")
    with np.load(directory / "checkpoint.npz") as after:
        np.testing.assert_allclose(after["actions"][:160], before["actions"], atol=1e-6)
        # The integer variables are the step counters of the two optimisers.
        variable_names = [name for name in before if name.startswith("variable")]
        counter_names = [name for name in variable_names if after[name].dtype.kind == "i"]
        assert [after[name] - before[name] for name in counter_names] == [4, 4]


@pytest.mark.slow
def test_expert_resumes_only_if_settings_other_than_steps_match(run_command, tmp_path):
    def train_small_expert(options):
        base_options = "Pendulum-v1 --sac.hidden-sizes 8 --episodes 2 --out expert"
        return run_command(create_expert, ExpertConfig, f"{base_options} {options}").out

    best_return = train_small_expert("--steps 160").split("best ")[-1].split()[0]
    resumed_output = train_small_expert("--steps 320")
    assert resumed_output.startswith("176 steps")
    assert f"best {best_return}" in resumed_output
    with pytest.raises(SystemExit, match=r"other settings \(seed"):
        train_small_expert("--steps 480 --seed 1")
    (tmp_path / "expert/checkpoint.npz").unlink()
    with pytest.raises(SystemExit, match="already holds"):
        train_small_expert("--steps 480")


def test_table_row_accepts_curves_without_final_score():
    curves = {"env_steps": STEPS, "score": STEPS / 40, "seconds": STEPS}
    row = load_study("gail").format_table_row("Hopper-default", {"Hopper-default": curves})
    assert row["Lowest last test"] == "1.00"
    assert row["Final score, by seed"] == ""
