"""Tests the files that a release builds, and the checks that keep answers out of them."""

import ast
import io
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autograder.grading.bundle import ReleaseBundle
from autograder.grading.task_source import BEGIN_MARKER, END_MARKER
from autograder.storage.archives import build_zip
from common.errors import KitError
from gailkit.release import typeset, verification
from gailkit.release.command import (
    ReleaseConfig,
    build_checkout_files,
    prepare_release,
    run_release_command,
)
from gailkit.release.leaks import extract_text
from gailkit.release.packages import build_gradescope_zip
from gailkit.release.solution_code import CodeText, SolutionMatcher
from gailkit.sources.course import Course, read_course
from gailkit.sources.markers import find_regions, make_stub
from gailkit.sources.plan import ReleasePlan
from gailkit.sources.tree import SourceTree
from tests.support.secret_seeds import release_all_labs
from tests.support.students import (
    EXERCISES,
    LABS,
    MODEL_ANSWERS,
    REWARD,
    ROOT,
    SOLUTION_BODIES,
    SOLUTION_SCRIPT,
    fill_code,
    replace_in_file,
    write_files,
)

SCRIPT = "solutions/run_gail.py"
PPO_MODULE = "common/learning/ppo.py"
CHAPTER = "solutions/labs/gail/chapter.typ"
LAB_CONFIG = "solutions/labs/gail/lab.toml"
SELF_CHECKS = "solutions/labs/gail/self_checks.py"
REWARD_TESTS = "autograder/labs/gail/test_reward.py"
STUDENT_README = "gailkit/student/README.md"
ALL_EXERCISES = LABS["gail"].exercises
MODEL_ANSWER_EXCERPT = " ".join(MODEL_ANSWERS["4"].split()[:14])
MARKER_SPANS = [
    match.span() for match in re.finditer(f"{BEGIN_MARKER}|{END_MARKER}", SOLUTION_SCRIPT)
]


class InjectedLeak(NamedTuple):
    """A replacement of `old_text` with `new_text` in the source file `path`, which leaks an answer.

    `expected_finding` is a regex for the line of the error message that must report the leak.
    """

    path: str
    old_text: str | None
    """The text to replace, or `None` to append `new_text` to the file."""
    new_text: str
    expected_finding: str


def create_function_leak(body, expected_finding):
    return InjectedLeak(PPO_MODULE, None, f"def leak():\n    {body}\n    pass", expected_finding)


SOURCE_LEAKS = {
    "solution in common": create_function_leak(
        SOLUTION_BODIES["discriminator_targets"].replace("\n", "\n    "),
        r"ppo\.py .*solution of discriminator_targets",
    ),
    "renamed solution": create_function_leak(
        "return tf.nn.softplus( x )", r"ppo\.py .*solution of imitation_reward"
    ),
    "renamed loop of an unreleased lab": create_function_leak(
        "n = 0\n    for f in fs:\n        p, k = f(p)\n        n += k\n    return p, n",
        r"ppo\.py .*solution of run_stages",
    ),
    "marker": create_function_leak(BEGIN_MARKER, r"ppo\.py .*marker"),
    "solution in a docstring": InjectedLeak(
        SCRIPT,
        "on paper first",
        "to tf.nn.softplus(logits)",
        r"gail\.ipynb .*solution of imitation_reward",
    ),
    "pseudocode label in the script": InjectedLeak(
        SCRIPT,
        "environment.step(actions)",
        "environment.step(actions)  # g5",
        r"run_gail\.py .*G5",
    ),
    "model answer in a prompt": InjectedLeak(
        LAB_CONFIG, "Pendulum has a known", MODEL_ANSWER_EXCERPT, r"gail\.ipynb .*model answer"
    ),
    "rubric": InjectedLeak(
        STUDENT_README,
        None,
        "Contrasts with behavioural cloning through compounding errors or",
        r"README\.md .*rubric",
    ),
    "hidden test in the self-checks": InjectedLeak(
        SELF_CHECKS,
        None,
        (ROOT / REWARD_TESTS).read_text(encoding="utf-8").split("\n\n\n")[-1],
        r"test_gail\.py .*hidden tests in gail/test_reward\.py",
    ),
}
CHAPTER_LEAKS = {
    "solution": InjectedLeak(
        CHAPTER,
        "== The code",
        "`tf.nn.softplus(logits)`\n\n== The code",
        r"handout\.pdf .*solution of imitation_reward",
    ),
    "model answer": InjectedLeak(
        CHAPTER,
        "== The code",
        f"{MODEL_ANSWER_EXCERPT}\n\n== The code",
        r"handout\.pdf .*model answer",
    ),
}
"""The leaks in the handout's chapter, keyed by case name.

They need a separate release, because some of `SOURCE_LEAKS` also appear in the handout.
"""


@pytest.fixture(scope="module")
def checkout_release():
    """The plan and the bundle for the repository's own `course.toml`."""
    return prepare_release(read_course(ROOT / "course.toml"))


@pytest.fixture(scope="module")
def checkout_files(checkout_release):
    return build_checkout_files(*checkout_release)


def extract_pdf_text(pdf):
    return extract_text("document.pdf", pdf)


def append_to_file(path, text):
    with path.open("a", encoding="utf-8") as file:
        file.write(f"\n\n{text}\n")


def prepare_kit_release(kit, **settings):
    """Return the plan and the bundle for `Course(**settings)`, from the source directory `kit`."""
    return prepare_release(Course(**settings), SourceTree(kit, kit))


def list_leftover_files(root, generated_files):
    """Return the files in `assignment/` under `root` that are not in `generated_files`."""
    paths = [path.relative_to(root) for path in (root / "assignment").rglob("*")]
    files = [path for path in paths if (root / path).is_file() and "__pycache__" not in path.parts]
    return sorted({path.as_posix() for path in files} - generated_files.keys())


def list_line_references(plan, bundle):
    """Return the line numbers in the pseudocode, outline and listing of the handout and the key."""
    handout = extract_pdf_text(bundle.files["handout.pdf"])
    key = extract_pdf_text(typeset.render_pdf(plan, include_secrets=True))
    references = [
        *re.findall(r"^[PG]\d+ .*?((?:[ ,–]+\d{2,3})+)$", f"{handout}\n{key}", re.MULTILINE),
        *re.findall(r"^\w+ (\d+–\d+) [A-Z]", handout, re.MULTILINE),
        *re.findall(r"^ *(\d{2,3}) +(?:def|    )", handout, re.MULTILINE),
    ]
    return [int(number) for number in re.findall(r"\d+", " ".join(references))]


def run_python(directory, *arguments, **environment):
    return subprocess.run(
        [sys.executable, *arguments],
        cwd=directory,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=False,
    )


def test_committed_files_match_generated_files(checkout_files):
    stale_paths = [
        path
        for path, data in checkout_files.items()
        if not (ROOT / path).is_file() or (ROOT / path).read_bytes() != data
    ]
    assert not stale_paths, "Run `gailkit release` to regenerate these files."


def test_assignment_directory_has_no_leftover_files(checkout_files):
    leftover_paths = list_leftover_files(ROOT, checkout_files)
    assert not leftover_paths, "Delete these files, which `gailkit release` does not generate."


def test_leftover_check_detects_vendored_parser_and_files_without_suffix(checkout_files, tmp_path):
    leftover_paths = ["assignment/checks/submission/cells.py", "assignment/notes"]
    cache_path = "assignment/checks/__pycache__/tools.pyc"
    write_files(tmp_path, checkout_files | dict.fromkeys([*leftover_paths, cache_path], b""))
    assert list_leftover_files(tmp_path, checkout_files) == leftover_paths


def test_only_student_zip_vendors_submission_parser(checkout_release, checkout_files):
    _, bundle = checkout_release
    assert "checks/submission/parsed_submission.py" in bundle.files
    assert b"from checks.submission." in bundle.files["checks/workspace.py"]
    assert not any(b"from autograder" in data for data in bundle.files.values())

    assert not any("checks/submission/" in path for path in checkout_files)
    assert b"from autograder.submission." in checkout_files["assignment/checks/workspace.py"]
    assert not any(b"from checks.submission" in data for data in checkout_files.values())


@pytest.mark.parametrize("ruff_arguments", [["check"], ["format", "--check"]], ids=" ".join)
def test_generated_files_pass_ruff(checkout_release, checkout_files, tmp_path, ruff_arguments):
    _, bundle = checkout_release
    write_files(tmp_path, checkout_files)
    write_files(tmp_path / "student", bundle.files)
    # student.zip's `common/` is a verbatim copy, and has per-file settings in pyproject.toml.
    shutil.rmtree(tmp_path / "student/common")
    options = ["--no-cache", "--config", "pyproject.toml"]
    process = run_python(ROOT, "-m", "ruff", *ruff_arguments, *options, str(tmp_path))
    assert process.returncode == 0, process.stdout + process.stderr


@pytest.mark.slow
def test_generated_assignment_runs_with_installed_kit(checkout_files, tmp_path):
    directory = write_files(tmp_path, checkout_files) / "assignment"
    script = checkout_files["assignment/run_gail.py"].decode()
    (directory / "run_gail.py").write_text(fill_code(script), encoding="utf-8")

    training_arguments = ["run_gail.py", "--steps", "512", "--no-live-plot"]
    training = run_python(directory, *training_arguments, PYTHONPATH=str(ROOT))
    assert training.returncode == 0, training.stderr

    # submit.py runs the self-checks with pytest. Only those of the unanswered tasks may fail.
    submit = run_python(directory, "submit.py", PYTHONPATH=str(ROOT))
    assert submit.returncode == 0, submit.stderr
    failed_tests = re.findall(r"(?m)^(test_\w+).*:$", submit.stdout)
    assert set(failed_tests) == {"test_task_is_answered"}
    with zipfile.ZipFile(directory / "submission.zip") as archive:
        assert "run_gail.py" in archive.namelist()


def test_gradescope_zip_excludes_lab_sources_and_format_1_probes(checkout_release):
    with zipfile.ZipFile(io.BytesIO(build_gradescope_zip(*checkout_release))) as archive:
        paths = archive.namelist()
    assert "autograder/migrations/bundles.py" in paths
    assert not any("format_1_probes" in path for path in paths)
    assert not any(path.startswith("autograder/labs/") for path in paths)


@pytest.mark.slow
def test_release_output_is_reproducible(gailkit, tmp_path, monkeypatch, bundle):
    assert gailkit("release", "--out", "first").returncode == 0
    # The second release runs in this process, which has another hash seed, and is not graded again.
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(verification, "require_full_points", lambda plan, bundle: None)
    run_release_command(ReleaseConfig(out=Path("second")))

    for path in Path("first").rglob("*.*"):
        assert path.read_bytes() == Path("second", path.relative_to("first")).read_bytes()
    assert Path("first/student.zip").read_bytes() == build_zip(bundle.files)
    stored_bundle = ReleaseBundle.from_zip(Path(f"releases/{bundle.release_id}.zip"))
    assert stored_bundle.secret_seed != bundle.secret_seed
    stored_bundle.secret_seed = bundle.secret_seed
    assert stored_bundle.model_dump() == bundle.model_dump()
    assert stored_bundle.files == bundle.files
    assert not any("rooms" in path for path in bundle.files)


def test_inserted_line_shifts_all_line_references(kit, bundle):
    original_numbers = list_line_references(ReleasePlan(Course(), SourceTree()), bundle)
    replace_in_file(kit / SCRIPT, "import math\n", "import math\n# A comment.\n")
    replace_in_file(kit / PPO_MODULE, "import numpy as np\n", "import numpy as np\n# A comment.\n")
    shifted_numbers = list_line_references(*prepare_kit_release(kit))
    assert len(original_numbers) > 90
    assert shifted_numbers == [number + 1 for number in original_numbers]


def test_pseudocode_labels_resolve_to_expected_lines(bundle):
    lines = bundle.files["run_gail.py"].decode().split("\n")
    code_by_label = {
        statement.label: lines[statement.lines[0] - 1].strip()
        for statement in bundle.tasks[0].statements
    }
    assert code_by_label["G5"] == "result = environment.step(actions)"
    assert code_by_label["G10"].startswith("if iteration %")


def test_release_rejects_unmatched_anchor(kit):
    replace_in_file(kit / SCRIPT, "environment.step(actions)", "get_step(environment)(actions)")
    with pytest.raises(KitError, match=r"\w+: environment\.step.*matches 0"):
        prepare_kit_release(kit)


@pytest.mark.parametrize("leaks", [SOURCE_LEAKS, CHAPTER_LEAKS], ids=["sources", "chapter"])
def test_leak_scan_reports_every_injected_leak(kit, leaks):
    for leak in leaks.values():
        if leak.old_text is None:
            append_to_file(kit / leak.path, leak.new_text)
        else:
            replace_in_file(kit / leak.path, leak.old_text, leak.new_text)
    with pytest.raises(KitError, match="would leak") as error:
        prepare_kit_release(kit)
    undetected_leaks = [
        name
        for name, leak in leaks.items()
        if not re.search(leak.expected_finding, str(error.value))
    ]
    assert not undetected_leaks, str(error.value)


def test_leak_scan_detects_secret_line_numbers_in_handout(monkeypatch):
    serialize_statement = typeset._serialize_statement

    def serialize_with_lines(statement, with_lines):
        return serialize_statement(statement, with_lines=True)

    monkeypatch.setattr(typeset, "_serialize_statement", serialize_with_lines)
    with pytest.raises(KitError, match=r"handout\.pdf reveals the line of G7"):
        prepare_release(Course())


def test_leak_scan_detects_solution_in_handout_listing(kit):
    statement = "    observations = environment.observe()\n"
    renamed_solution = (
        "    with tf.GradientTape() as t:\n        t.watch(noise)\n        y = agent.value(noise)\n"
    )
    replace_in_file(kit / SCRIPT, statement, renamed_solution + statement)
    with pytest.raises(KitError, match=r"handout\.pdf contains the solution of gradient_penalty"):
        prepare_kit_release(kit, open=["gradient_penalty"])


@pytest.mark.slow
def test_leak_scan_accepts_release_of_all_labs():
    bundle = release_all_labs()
    assert {"discriminator_step", "gradient_penalty"} <= bundle.outline.exercises.keys()
    assert "Posterior" in extract_pdf_text(bundle.files["handout.pdf"])


@given(
    exercise=st.sampled_from(["discriminator_step", "gradient_penalty", "gae"]),
    name_format=st.sampled_from(["self.{}", "my_{}", "self.model.{}2"]),
    line_format=st.sampled_from(["{line}", "{number}     {line}  # a comment"]),
)
def test_solution_matcher_detects_renamed_statements(exercise, name_format, line_format):
    """The listing has only the first three lines, so it does not contain the whole solution."""
    tree = ast.parse(SOLUTION_BODIES[exercise])
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node.id not in ("tf", "np", "tape"):
            node.id = name_format.format(node.id)
    lines = enumerate(ast.unparse(tree).splitlines()[:3], 101)
    listing = "\n".join(line_format.format(number=number, line=line) for number, line in lines)
    assert SolutionMatcher(SOLUTION_BODIES[exercise]).has_match(CodeText.from_text(listing))


def test_release_excludes_files_outside_allowlist(kit, bundle):
    shutil.copy(kit / SCRIPT, kit / "common/backup.py")
    shutil.copy(kit / "solutions/answers.md", kit / "gailkit/student/notes.md")
    _, actual_bundle = prepare_kit_release(kit)
    assert actual_bundle.files == bundle.files


@pytest.mark.parametrize(
    "replacements",
    [
        {BEGIN_MARKER: "### BEGIN SOLUTON"},
        {BEGIN_MARKER: "### begin solution", END_MARKER: "### end solution"},
        {BEGIN_MARKER: "# BEGIN SOLUTION"},
        {BEGIN_MARKER: ""},
        {END_MARKER: ""},
        {BEGIN_MARKER: END_MARKER},
        {BEGIN_MARKER: f"# a note on the answer\n    {BEGIN_MARKER}"},
        {BEGIN_MARKER: f"size = (batch_size, 1)\n    {BEGIN_MARKER}"},
        {END_MARKER: f"{END_MARKER}\n    # or: return np.ones, np.zeros"},
        {"tf.nn.softplus(logits)": "_soft(logits)", "def main": "_soft = tf.nn.softplus\ndef main"},
        {BEGIN_MARKER: "", END_MARKER: ""},
        {BEGIN_MARKER: "### FROM HERE", END_MARKER: "### TO HERE"},
        {
            f"return tf.reduce_mean(losses)\n    {END_MARKER}": (
                f"{END_MARKER}\n    return tf.reduce_mean(losses)"
            )
        },
    ],
)
def test_find_regions_rejects_invalid_markers(replacements):
    source = SOLUTION_SCRIPT
    for old_text, new_text in replacements.items():
        assert old_text in source
        source = source.replace(old_text, new_text, 1)
    with pytest.raises(KitError, match=r"^run_gail\.py"):
        find_regions(source, "run_gail.py", ALL_EXERCISES)


@given(marker_span=st.sampled_from(MARKER_SPANS), data=st.data())
def test_marker_typo_never_leaks_solution(marker_span, data):
    start, end = marker_span
    index = data.draw(st.integers(start, end - 1))
    replacement = data.draw(st.text("ANS #x", max_size=2))
    source = SOLUTION_SCRIPT[:index] + replacement + SOLUTION_SCRIPT[index + 1 :]
    try:
        regions = find_regions(source, "run_gail.py", ALL_EXERCISES)
    except KitError:
        return
    stub = make_stub(source, regions, dict.fromkeys(ALL_EXERCISES, "2"))
    for exercise in ALL_EXERCISES:
        for line in filter(str.strip, SOLUTION_BODIES[exercise].split("\n")):
            assert line not in stub


def test_solved_exercises_are_released_without_stubs_or_points():
    _, bundle = prepare_release(Course(solved=EXERCISES[1:], points={"discriminator_targets": 30}))
    script = bundle.files["run_gail.py"].decode()
    assert script.count("NotImplementedError") == 1
    assert "softplus" in script
    assert [task.points for task in bundle.tasks if task.is_exercise] == [30]
    assert "handed out solved" in extract_pdf_text(bundle.files["handout.pdf"])


def test_course_name_is_not_interpreted_as_markup():
    name = '#panic("x") $a_b$ *1* <b> @ref \\ // Bjørn'
    _, bundle = prepare_release(Course(name=name, due="2027-03-01 23:59", time_zone="Europe/Oslo"))
    handout = extract_pdf_text(bundle.files["handout.pdf"])
    assert name in handout
    assert "Monday 1 March 2027, 23:59 (Europe/Oslo)" in handout
    assert b"<b>" not in bundle.files["gail.ipynb"]


@pytest.mark.slow
def test_release_fails_if_solution_loses_points(kit):
    failing_test = f'@pytest.mark.task("{REWARD}")\ndef test_always_fails():\n    assert False'
    append_to_file(kit / REWARD_TESTS, failing_test)
    process = run_python(kit, "-m", "gailkit", "release", "--out", "release")
    assert f"({REWARD}): the solution does not earn its 10 points" in process.stderr
    assert not (kit / "release").exists()


@pytest.mark.slow
def test_train_with_student_id_uses_course_seed(gailkit, tmp_path):
    (tmp_path / "course.toml").write_text("seed = 1234")
    options = ["--student", "ada", "--steps", "512", "--no-live-plot", "--out", "run"]
    assert gailkit("train", *options).returncode == 0
    (run_path,) = tmp_path.glob("results/*.npz")
    assert np.load(run_path)["course_seed"] == 1234
