import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from common.labs import load_script
from gailkit.release.command import prepare_release
from gailkit.sources.course import Course
from tests.support.classroom import GradingHarness

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def gail():
    """The module of the `gail` lab's reference solution."""
    return load_script("gail")


@pytest.fixture(scope="session", autouse=True)
def isolated_cache(tmp_path_factory):
    """Set `XDG_CACHE_HOME` to a temporary directory, so that tests do not use the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def no_display(monkeypatch):
    """Select Matplotlib's non-interactive `agg` backend, so that tests open no windows."""
    monkeypatch.setenv("MPLBACKEND", "agg")


@pytest.fixture
def gailkit(tmp_path):
    """A function that runs `gailkit` in `tmp_path`, and returns the `CompletedProcess`."""

    def run_command(*arguments):
        command = [sys.executable, "-m", "gailkit", *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    return run_command


@pytest.fixture
def kit(tmp_path):
    """A temporary directory with a copy of the project's sources, which a test may edit."""
    directory = tmp_path / "kit"
    for name in ("autograder", "common", "expert_data", "gailkit", "solutions"):
        shutil.copytree(ROOT / name, directory / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("requirements.txt", "course.toml"):
        shutil.copy(ROOT / name, directory)
    return directory


@pytest.fixture(scope="session")
def bundle():
    """The `ReleaseBundle` for the default course settings."""
    return prepare_release(Course())[1]


@pytest.fixture
def classroom(bundle, tmp_path, monkeypatch):
    """A `GradingHarness` for `bundle` in `tmp_path`, which becomes the working directory."""
    monkeypatch.chdir(tmp_path)
    with GradingHarness(bundle, tmp_path) as classroom:
        yield classroom
