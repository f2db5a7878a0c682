"""Tests the handout's workflow in an extracted student.zip, where `gailkit` is not importable."""

import io
import json
import os
import re
import subprocess
import sysconfig
import venv
import zipfile

import numpy as np
import pytest

from autograder.labs.gail.catalogue import STEP, SWAPPED, build_step_body
from autograder.storage.archives import build_zip
from common.backend import keras
from gailkit.release.command import prepare_release
from gailkit.sources.course import Course
from tests.support.runs import read_curve
from tests.support.students import (
    LOSS,
    REWARD,
    TARGETS,
    WRITTEN_ANSWER,
    fill_answers,
    fill_code,
    fill_notebook,
    write_files,
)

pytestmark = pytest.mark.slow

LOSS_MISTAKES = {
    "typo": ("return tf.reduce_men(logits)", "AttributeError"),
    "dtypes": ("return tf.reduce_mean(tf.nn.softplus(logits) - logits * tf.cast(targets, tf.int32))", "types are incompatible"),
    "split batch": ("halves = tf.split(tf.nn.softplus(logits) - targets * logits, 2)\nreturn tf.reduce_mean(halves)", "must take any batch"),
    "NumPy": ("return tf.reduce_mean(tf.nn.softplus(logits) - targets * logits + 0 * logits.numpy())", "not in compiled code"),
    "swapped": ("return tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(logits, targets))", "changed places"),
    "probabilities": ("return tf.keras.losses.BinaryCrossentropy()(targets, logits)", "told that it gets logits"),
    "sign": ("return -tf.reduce_mean(tf.nn.softplus(logits) - targets * logits)", "Check the sign"),
}  # fmt: skip
"""A wrong body of `discriminator_loss` and the expected message fragment, keyed by case name."""

FORKED_SELF_CHECKS_SOURCE = """
import json, os, sys
from pathlib import Path

import pytest
import common.backend

for case, script in json.load(sys.stdin).items():
    Path("run_gail.py").write_text(script, encoding="utf-8")
    if os.fork() == 0:
        output_file = open(f".{case}.txt", "w")
        os.dup2(output_file.fileno(), 1)
        pytest.main(["checks/test_gail.py"])
        sys.stdout.flush()
        os._exit(0)
    os.wait()
"""
"""Python code that imports TensorFlow once, and forks a process to self-check each script."""

EXECUTE_NOTEBOOK_SOURCE = """
import sys

import nbclient, nbformat

notebook = nbformat.read(sys.argv[1], 4)
if "--validate" in sys.argv:
    nbformat.validate(notebook)
nbclient.execute(notebook, allow_errors="--allow-errors" in sys.argv)
nbformat.write(notebook, sys.argv[1])
"""

COLAB_STUB_TEMPLATE = """
import json, sys, types
messages = types.SimpleNamespace(blocking_request=lambda request: {reply})
sys.modules['google.colab'] = sys.modules['google.colab._message'] = messages
receipt()
"""
"""Cell code that calls `receipt()` with Colab's `blocking_request` stubbed to return `reply`."""


def run_python(executable, directory, *arguments, stdin_text=None):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return subprocess.run(
        [executable, *arguments],
        cwd=directory,
        env=environment | {"MPLBACKEND": "agg"},
        input=stdin_text,
        capture_output=True,
        text=True,
    )


def join_output_text(outputs):
    """Return the text that a notebook's `outputs` printed."""
    return "".join(line for output in outputs for line in output.get("text", ""))


class Workspace:
    """A student's directory, which holds the unpacked student.zip of `bundle`."""

    def __init__(self, directory, bundle, python_executable):
        self.directory = directory
        self.python_executable = python_executable
        with zipfile.ZipFile(io.BytesIO(build_zip(bundle.files))) as archive:
            archive.extractall(directory)

    def run_python(self, *arguments, stdin_text=None):
        return run_python(self.python_executable, self.directory, *arguments, stdin_text=stdin_text)

    def read_text(self, name):
        return (self.directory / name).read_text(encoding="utf-8")

    def write_text(self, name, text):
        (self.directory / name).write_text(text, encoding="utf-8")

    def edit_file(self, name, transform):
        self.write_text(name, transform(self.read_text(name)))

    def fill_script(self, name="run_gail.py", **bodies):
        self.edit_file(name, lambda text: fill_code(text, **bodies))

    def fill_notebook(self, name="gail.ipynb", **bodies):
        self.edit_file(name, lambda text: json.dumps(fill_notebook(text, **bodies)))

    def find_script_line(self, line):
        """Return the 1-based number of `line` in run_gail.py."""
        return self.read_text("run_gail.py").split("\n").index(line) + 1

    def read_cell_sources(self):
        """Return the source of each cell of gail.ipynb, keyed by cell id."""
        cells = json.loads(self.read_text("gail.ipynb"))["cells"]
        return {cell["id"]: "".join(cell["source"]) for cell in cells}

    def read_all_files(self):
        """Return the contents of each file except bytecode and zip files, keyed by path."""
        paths = (path for path in self.directory.rglob("*") if path.suffix not in (".pyc", ".zip"))
        return {path: path.read_bytes() for path in paths if path.is_file()}

    def list_submitted_files(self):
        with zipfile.ZipFile(self.directory / "submission.zip") as archive:
            return archive.namelist()

    def execute_notebook(self, name, *options):
        """Execute the notebook `name` in a new kernel, save it, and return its cells."""
        result = self.run_python("-c", EXECUTE_NOTEBOOK_SOURCE, name, *options)
        assert result.returncode == 0, result.stderr
        return json.loads(self.read_text(name))["cells"]

    def execute_cells(self, sources, allow_errors=False):
        """Run gail.ipynb's setup cell, and then each value of `sources` as a code cell.

        Return the printed text of each cell, under the same key as in `sources`.
        """
        notebook = json.loads(self.read_text("gail.ipynb"))
        template = notebook["cells"][1] | {"metadata": {}}
        notebook["cells"][2:] = [
            template | {"id": f"cell-{index}", "source": source}
            for index, source in enumerate(sources.values())
        ]
        name = ".temporary"  # A hidden file is not part of the submission.
        self.write_text(name, json.dumps(notebook))
        options = ["--allow-errors"] if allow_errors else []
        cells = self.execute_notebook(name, *options)[2:]
        texts = [join_output_text(cell["outputs"]) for cell in cells]
        return dict(zip(sources, texts, strict=True))


@pytest.fixture(scope="module")
def python_executable(tmp_path_factory):
    """The path of an interpreter that has the installed libraries, but cannot import `gailkit`."""
    directory = tmp_path_factory.mktemp("venv")
    venv.create(directory)
    (site_packages,) = directory.glob("lib/*/site-packages")
    (site_packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    executable = directory / "bin/python"
    assert "No module named" in run_python(executable, directory, "-c", "import gailkit.cli").stderr
    return executable


@pytest.fixture
def workspace(tmp_path, bundle, python_executable):
    return Workspace(tmp_path, bundle, python_executable)


@pytest.fixture(scope="module")
def loss_check_outputs(tmp_path_factory, bundle, python_executable):
    """The standard output of the self-checks for each of `LOSS_MISTAKES`, keyed by case name."""
    workspace = Workspace(tmp_path_factory.mktemp("workspace"), bundle, python_executable)
    stub_script = workspace.read_text("run_gail.py")
    scripts = {
        case: fill_code(stub_script, **{LOSS: body}) for case, (body, _) in LOSS_MISTAKES.items()
    }
    result = workspace.run_python("-c", FORKED_SELF_CHECKS_SOURCE, stdin_text=json.dumps(scripts))
    assert result.returncode == 0, result.stderr
    return {case: workspace.read_text(f".{case}.txt") for case in scripts}


def test_script_workflow_produces_submission_and_trains(workspace):
    stub_run = workspace.run_python("run_gail.py")
    assert stub_run.returncode == 1
    assert "Traceback" not in stub_run.stderr
    stub_line = workspace.find_script_line('    raise NotImplementedError("Task 2b")')
    assert f"Task 2b: complete {LOSS} at line {stub_line} of run_gail.py" in stub_run.stderr

    stub_checks = workspace.run_python("-m", "pytest")
    assert stub_checks.returncode == 1
    for task_number in ("1", "2a", "2b", "2c", "2d", "3", "4"):
        assert f"Task {task_number} is open" in stub_checks.stdout

    workspace.fill_script(
        discriminator_targets="return np.full((batch_size, 1), 1), np.full((batch_size, 1), 0)",
        imitation_reward="return np.logaddexp(0, logits)",
    )
    workspace.edit_file("answers.md", fill_answers)
    submit_output = workspace.run_python("submit.py").stdout
    assert "Every self-check passes" in submit_output
    assert "skipped" not in submit_output
    assert workspace.list_submitted_files() == ["answers.md", "gail.ipynb", "run_gail.py"]
    reward_line = workspace.find_script_line(f"def {REWARD}(logits: tf.Tensor) -> tf.Tensor:")
    expected_entry = f"Task 2c  line {reward_line} of run_gail.py\n{'':13}return np.logaddexp(0,"
    assert expected_entry in submit_output

    training = workspace.run_python("run_gail.py", "--steps", "60000", "--out", "run")
    assert (training.returncode, training.stderr) == (0, "")
    assert read_curve(workspace.directory / "run")[-1]["mean_return"] > -250


def test_self_checks_report_common_mistakes(workspace):
    workspace.fill_script(
        discriminator_targets="return np.zeros((batch_size, 1)), np.ones((batch_size, 1))",
        discriminator_loss="return tf.reduce_sum(tf.nn.softplus(logits) - targets * logits)",
        imitation_reward="return -tf.math.log(1 - tf.sigmoid(logits))",
    )
    workspace.edit_file("answers.md", lambda text: fill_answers(text, lines="- G1: 9-3"))
    output = workspace.run_python("-m", "pytest").stdout
    for hint in ("targets are swapped", "a sum where", "reward overflows", "runs backwards"):
        assert hint in output


@pytest.mark.parametrize("case", LOSS_MISTAKES)
def test_self_checks_report_one_message_per_loss_mistake(loss_check_outputs, case):
    _, expected_fragment = LOSS_MISTAKES[case]
    (message,) = [line for line in loss_check_outputs[case].split("\n") if line.startswith("    ")]
    assert expected_fragment in message


def test_submit_script_blocks_side_effects_of_cells(workspace):
    directory = workspace.directory
    protected_path = str(directory / "kept.txt")
    side_effect_sources = [
        "!touch by-the-shell\n%pip install a-package-that-is-not-there",
        f"import os, subprocess\nos.system('touch {directory}/x')\nsubprocess.run(['touch', '{directory}/y'])",
        f"open('answers.md', 'w').close()\nopen({protected_path!r}, 'w')\nos.remove({protected_path!r})",
        f"tf.io.write_file({protected_path!r}, '')\nimport h5py\nh5py.File({protected_path!r}, 'w')",
        "%%writefile run_gail.py\nx = 1",
        "train(run_gail)\nname = input()\nimport time\nwhile True:\n    time.sleep(1)",
        "from tools.mine import nothing",
    ]
    notebook = fill_notebook(workspace.read_text("gail.ipynb"))
    cells = notebook["cells"]
    cells[2:2] = [{"cell_type": "code", "source": source} for source in side_effect_sources]
    cells.append({"cell_type": "code", "source": "def imitation_reward(x):\n    return x"})
    answer_cell = next(cell for cell in cells if cell.get("id") == "why_imitate")
    answer_cell["source"] += "\n\n![](runs/a/my%20plot.png)"
    image = b"\x89PNG image data"
    student_files = {
        "gail.ipynb": json.dumps(notebook).encode(),
        "kept.txt": b"kept",
        "private/diary.txt": b"hi",
        "runs/a/my plot.png": image,
        "runs/a/other.png": image,
        "tools/mine.py": b"nothing = 0",
    }
    write_files(directory, student_files)

    files_before = workspace.read_all_files()
    output = workspace.run_python("submit.py").stdout
    assert workspace.read_all_files() == files_before
    assert "Every self-check passes" in output
    assert "imitation_reward is defined twice: the one at line 1 of gail.ipynb, cell" in output
    assert "with runs/a/my plot.png" in output
    assert set(workspace.list_submitted_files()) == {
        "answers.md",
        "gail.ipynb",
        "kept.txt",
        "run_gail.py",
        "runs/a/my plot.png",
        "tools/mine.py",
    }


def test_notebook_loads_script_exercises_and_requires_executed_cells(workspace):
    workspace.fill_script(discriminator_loss=None)
    workspace.fill_notebook(discriminator_targets=None, imitation_reward=None)
    saved_cells = workspace.read_cell_sources()
    colab_reply = "{'ipynb': json.load(open('gail.ipynb'))}"
    sources = {
        "train after restart": "train(run_gail)",
        "reward cell": saved_cells[REWARD],
        "loss cell": "%%time\n" + saved_cells[LOSS],
        "check": f'check("{REWARD}")',
        "train": """train(run_gail, r"--steps 512 --out runs\\Bjørn's")""",
        "receipt": "receipt()",
        "colab": COLAB_STUB_TEMPLATE.format(reply=colab_reply),
    }
    outputs = workspace.execute_cells(sources)
    assert f"Task 2b: run the cell of {LOSS}" in outputs["train after restart"]
    assert "run_gail.py" not in outputs["train after restart"]
    assert outputs["check"].count("passed") == 3
    assert "Test return" in outputs["train"]
    assert (workspace.directory / "runs\\Bjørn's/curve.csv").exists()
    local_pattern = r"(?s)2a +line \d+ of run_gail.py.*2b +line 1 of gail.ipynb, cell"
    assert re.search(local_pattern, outputs["receipt"])
    assert re.search(r"(?s)2a +NOTHING.*2b +line 1 of this notebook, cell", outputs["colab"])


def test_notebook_selects_same_definitions_as_grader(workspace):
    stub_cells = workspace.read_cell_sources()
    swapped_targets = fill_code(stub_cells[TARGETS], **{TARGETS: SWAPPED})
    notebook = fill_notebook(workspace.read_text("gail.ipynb"))
    notebook["cells"].append({"cell_type": "code", "id": "later", "source": swapped_targets})
    workspace.write_text("gail.ipynb", json.dumps(notebook))
    saved_cells = workspace.read_cell_sources()
    keras_body = "return keras.losses.BinaryCrossentropy(from_logits=True)(targets, logits)"
    keras_loss = fill_code(stub_cells[LOSS], **{LOSS: keras_body})
    sources = {
        "exercises": "\n\n".join(saved_cells[name] for name in (TARGETS, LOSS, REWARD)),
        "later cell": f'{swapped_targets}\ntrain(run_gail, "--steps 512")\nprint(run_gail.{TARGETS}(1)[0])',
        "keras": f'{keras_loss}\ncheck("{LOSS}")',
        "unsaved": "%run submit.py",
        "raise": f'{stub_cells[REWARD]}\n    return tf.nn.softplus(logits)\ncheck("{REWARD}")',
        "syntax error": saved_cells[REWARD][:-1],
        "check after syntax error": f'check("{REWARD}")',
        "colab": COLAB_STUB_TEMPLATE.format(reply="None"),
    }
    outputs = workspace.execute_cells(sources, allow_errors=True)
    assert "as the grader will" in outputs["later cell"]
    assert "[[1.]]" in outputs["later cell"]
    assert "passed: loss" in outputs["keras"]
    assert "FAILED" not in outputs["keras"]
    assert f"Your latest {LOSS} is not saved" in outputs["unsaved"]
    assert "Remove the `raise`" in outputs["raise"]
    assert "Syntax error" in outputs["check after syntax error"]
    assert "passed" not in outputs["check after syntax error"]
    assert "Colab did not send the notebook" in outputs["colab"]


def test_receipt_and_self_checks_report_same_problems(workspace):
    workspace.fill_notebook(
        discriminator_loss="return tf.reduce_mean(logits",
        imitation_reward='raise NotImplementedError("Task 2c")\nreturn logits',
    )
    text = workspace.read_text("gail.ipynb")
    text = re.sub(r"G9: [^\\]*", "G9: 144-143", text)
    text = text.replace(json.dumps(WRITTEN_ANSWER), '"TODO"', 1)
    workspace.write_text("gail.ipynb", text)
    workspace.write_text("partners.txt", "Partners: Bo Ek")
    check_output, receipt = workspace.run_python("submit.py").stdout.split("The grader will find:")
    problems = ["Syntax error", "Remove the `raise`", "runs backwards", "'TODO' is not an answer"]
    for problem in problems:
        assert problem in check_output
        assert re.search(f"PROBLEM: .*{problem}", receipt)
    assert "Partners: Bo Ek" in receipt


def test_training_step_hint_identifies_mistake(tmp_path, python_executable):
    _, bundle = prepare_release(Course(labs=["gail"], open=[STEP]))
    workspace = Workspace(tmp_path, bundle, python_executable)
    stub_cell = workspace.read_cell_sources()[STEP]
    hints_by_loss = {
        "error(tf.sigmoid(logits)) + penalty(pairs)": "`error` is given D",
        "error(logits) + penalty(logits)": "`penalty` is given the logits",
        "error(logits) - penalty(pairs)": "The penalty is subtracted",
        "error(logits)": "The loss lacks `penalty`",
    }
    sources = {}
    for loss in hints_by_loss:
        definition = fill_code(stub_cell, **{STEP: build_step_body(loss=loss)})
        sources[loss] = f'{definition}\ncheck("{STEP}")'
    outputs = workspace.execute_cells(sources)
    for loss, hint in hints_by_loss.items():
        lines = outputs[loss].splitlines()
        (failure,) = [line for line in lines if "FAILED" in line and "As above" not in line]
        assert hint in failure


def test_solved_notebook_trains_in_real_kernel(workspace):
    workspace.fill_notebook()
    cells = workspace.execute_notebook("gail.ipynb", "--validate")
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    text = join_output_text(outputs)
    assert text.count("passed: reward") == 3
    assert "FAILED" not in text
    assert not any(output.get("name") == "stderr" for output in outputs)
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 1
    (run_directory,) = (workspace.directory / "runs").iterdir()
    assert read_curve(run_directory)[-1]["mean_return"] > -200
    assert workspace.run_python("-m", "pytest").returncode == 0


def test_later_labs_run_in_notebook_and_script(tmp_path, python_executable):
    """The `gail` exercises are solved only in gail.ipynb.

    A later lab's notebook loads them from there, but a later lab's script does not.
    """
    _, bundle = prepare_release(Course(labs=["gail", "init", "bayes", "visual"]))
    workspace = Workspace(tmp_path, bundle, python_executable)
    workspace.fill_notebook("gail.ipynb")
    workspace.fill_notebook("init.ipynb")
    init_options = "--starts reward@75 --steps 512 --stage-steps 512 --out run"
    workspace.edit_file("init.ipynb", lambda text: text.replace("--seed 0", init_options))
    workspace.execute_notebook("init.ipynb")
    assert workspace.read_text("run/curve.csv").endswith("reward@75,512\n")

    workspace.fill_script("run_bayesian_gail.py")
    assert f"Task 2a: complete {TARGETS}" in workspace.run_python("run_bayesian_gail.py").stderr

    workspace.fill_script("run_visual_gail.py")
    visual_options = "--steps 256 --eval-episodes 2 --out rooms".split()
    visual_run = workspace.run_python("run_visual_gail.py", *visual_options)
    assert "In unseen rooms" in visual_run.stdout, visual_run.stderr
    policy = keras.saving.load_model(tmp_path / "rooms/policy.keras")
    assert policy(np.zeros((5, 40, 40, 3), np.uint8)).shape == (5, 2)

    test_files = [f"checks/test_{lab}.py" for lab in ("init", "bayes", "visual")]
    self_checks = workspace.run_python("-m", "pytest", *test_files)
    assert self_checks.returncode == 0, self_checks.stdout
    assert "skipped" not in self_checks.stdout
