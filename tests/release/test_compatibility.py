"""Tests the static check of a course's imports against the kit's modules."""

from pathlib import Path

import pytest

from common.errors import KitError
from gailkit.new import CopyConfig, copy_lab
from gailkit.release.command import ReleaseConfig, run_release_command
from gailkit.sources.compatibility import require_resolvable_imports
from gailkit.sources.tree import SourceTree
from tests.support.students import LABS, ROOT, replace_in_file, write_files

SCRIPT = "solutions/run_custom.py"
LAB_MODULE = "solutions/labs/custom/plots.py"
SELF_CHECKS = "solutions/labs/custom/self_checks.py"
HIDDEN_TEST = "autograder/labs/custom/test_custom.py"


@pytest.fixture(autouse=True)
def course_directory(tmp_path, monkeypatch):
    """Make `tmp_path` the working directory, and create an empty `course.toml` there."""
    monkeypatch.chdir(tmp_path)
    Path("course.toml").touch()


def check_course_file(path, source):
    """Run `require_resolvable_imports` on a course with a lab `custom`, and `source` at `path`."""
    files = {
        "solutions/labs/custom/lab.toml": b"",
        "solutions/labs/custom/helpers.py": b"",
        path: source.encode(),
    }
    require_resolvable_imports(SourceTree(write_files(Path(), files)))


@pytest.mark.parametrize(
    ("path", "statement"),
    [
        (SCRIPT, "import common.removed"),
        (SCRIPT, "from common.removed import name"),
        (SCRIPT, "from common.removed import *"),
        (SCRIPT, "from common.errors import RemovedError"),
        (SCRIPT, "from common.learning import removed"),
        (SCRIPT, "from common.backend import function"),  # `function` is only a parameter name.
        (SCRIPT, "from run_gail import removed"),
        (SCRIPT, "from labs.gail.plots import removed"),
        (LAB_MODULE, "from ..gail.plots import removed"),
        (SELF_CHECKS, "from checks.tools import removed"),
        (SELF_CHECKS, "from .tools import removed"),
        (SELF_CHECKS, "from checks.submission.removed import name"),
        (HIDDEN_TEST, "from autograder.checks import removed"),
        (HIDDEN_TEST, "from ..gail.probe import removed"),
        (HIDDEN_TEST, "from ..gail.removed import name"),
    ],
)
def test_import_check_reports_unresolved_import(path, statement):
    with pytest.raises(KitError) as error:
        check_course_file(path, f"def load():\n    import os\n    {statement}\n")
    assert f"{Path(path)}\n    line 3: {statement} " in str(error.value)


@pytest.mark.parametrize(
    ("path", "source"),
    [
        (SCRIPT, "import common.learning.ppo, run_gail, uninstalled_package"),
        (SCRIPT, "from common.backend import keras, tf"),
        (SCRIPT, "from common.errors import *"),
        (SCRIPT, "from common.learning import ppo"),
        (SCRIPT, "from labs import custom, gail"),
        (SCRIPT, "try:\n    import common.removed\nexcept ImportError:\n    pass"),
        (LAB_MODULE, "from . import helpers"),
        (LAB_MODULE, "an unused file with a syntax error"),
        (SELF_CHECKS, "from . import test_gail, tools"),
        (SELF_CHECKS, "from checks.submission.statements import Cell"),
        (HIDDEN_TEST, "from ..gail import probe"),
    ],
)
def test_import_check_accepts_resolvable_or_optional_import(path, source):
    check_course_file(path, source)


@pytest.mark.parametrize("lab_name", LABS)
def test_import_check_accepts_current_lab_copy(lab_name):
    copy_lab(CopyConfig(lab_name))
    sources = SourceTree(Path())
    assert f"solutions/{LABS[lab_name].script}" in sources.list_course_files()
    require_resolvable_imports(sources)


def test_import_check_accepts_example_course():
    require_resolvable_imports(SourceTree(ROOT / "examples/course"))


def test_release_reports_all_unresolved_imports_before_anchors_and_writes_nothing():
    copy_lab(CopyConfig("gail"))
    script_path = Path("solutions/run_gail.py")
    test_path = Path("autograder/labs/gail/test_outdated.py")
    replace_in_file(script_path, "import math\n", "from common.backend import old_a, tf, old_b\n")
    replace_in_file(script_path, "def train(", "def train_without_matching_anchors(")
    test_path.write_text("import autograder.old_module\n")
    paths_before = set(Path().rglob("*"))

    with pytest.raises(KitError) as error:
        run_release_command(ReleaseConfig(out=Path("out")))

    message = str(error.value)
    for expected in (script_path, "old_a", "old_b", test_path, "old_module", "CHANGELOG.md"):
        assert str(expected) in message
    assert "import tf" not in message
    assert "anchor" not in message
    assert set(Path().rglob("*")) == paths_before
