"""Runs the smallest form of each benchmark that takes a size, and imports the others."""

import importlib
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MODULES = sorted(
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in ROOT.glob("benchmarks/*/[!_]*.py")
    if path.name != "peer.py"  # it runs in the environment of the `imitation` package
)
EXPECTED_OUTPUTS = {
    "grading.classes nbgrader --size 2": "2 submissions without: nbgrader",
    "grading.scale --sizes 4": "4 students, start of mark",
    "grading.marking 4 --max-answers 2": "export",
    "grading.accuracy --seeds 1 --no-answers": "solution: points {20.0: 1}",
    "grading.parsing --right 1 --wrong 1 --kernels 1": "1 keep their grades",
    "training.off_policy --seeds 1": "Pendulum, steps to -200",
    "training.tricks --rounds 1 --beside .": "of the time in .",
    "training.learning --seeds 1": "final score",
    "training.vector_envs --num-envs 2 --rounds 2 --steps 2": "CartPole",
}

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("module", MODULES)
def test_benchmark_imports(module):
    assert importlib.import_module(module).__doc__


@pytest.mark.parametrize("arguments", EXPECTED_OUTPUTS)
def test_benchmark_runs(arguments):
    command = [sys.executable, "-m", *f"benchmarks.{arguments}".split()]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    assert EXPECTED_OUTPUTS[arguments] in result.stdout
