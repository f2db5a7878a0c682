"""The `gailkit` command. Each subcommand imports its modules lazily, so that `--help` is fast."""

import io
import sys
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import tyro

from common.errors import exit_on_error
from common.labs import get_first_lab, load_entry_module, load_study
from common.settings import run_script


class _OutputPipe(io.FileIO):
    """Discards output after the reader closes the pipe, so that `gailkit ... | head` completes."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def _train_policy() -> None:
    """run a lab's reference solution: gailkit train [LAB[.MODULE]] [OPTIONS]"""
    if any(argument.startswith("--student") for argument in sys.argv):
        from gailkit.student_view import apply_course_settings

        apply_course_settings()
    script = load_entry_module(_pop_lab_argument() or get_first_lab())
    run_script(script.main, script.Config)


def _evaluate_run() -> None:
    """score a run's saved policy beside the expert and random actions"""
    from gailkit import evaluate

    run_script(evaluate.run_evaluate_command, evaluate.EvaluateConfig)


def _run_study() -> None:
    """run a lab's study: gailkit study LAB --out DIR"""
    study = load_study(_pop_lab_argument())
    run_script(study.run_study, study.Config)


def _create_expert() -> None:
    """train an expert with SAC and record demonstrations"""
    from gailkit import expert

    run_script(expert.create_expert, expert.ExpertConfig)


def _create_course() -> None:
    """create a course directory"""
    from gailkit import new

    run_script(new.create_course, new.NewConfig)


def _copy_lab() -> None:
    """copy a lab into the course, to edit it"""
    from gailkit import new

    run_script(new.copy_lab, new.CopyConfig)


def _build_release() -> None:
    """build the students' files, the handout and the answer key"""
    from gailkit.release import command

    run_script(command.run_release_command, command.ReleaseConfig)


def _grade_submissions() -> None:
    """grade one submission or a whole class"""
    from gailkit import grade

    run_script(grade.run_grade_command, grade.GradeConfig)


def _serve_marking_page() -> None:
    """enter manual grades in a web page, alone or as a team"""
    from gailkit import mark

    run_script(mark.run_mark_command, mark.MarkConfig)


def _export_grades() -> None:
    """fill in the LMS's gradebook, and package the feedback"""
    from gailkit import export

    run_script(export.run_export_command, export.ExportConfig)


def _remove_student() -> None:
    """erase a student from a graded class"""
    from gailkit import remove

    run_script(remove.run_remove_command, remove.RemoveConfig)


def _write_totals() -> None:
    """combine the scores of a term's assignments"""
    from gailkit import total

    run_script(total.run_total_command, total.TotalConfig)


def _write_sample() -> None:
    """write an anonymised sample for an external examiner"""
    from gailkit import sample

    run_script(sample.run_sample_command, sample.SampleConfig)


COMMANDS: dict[str, Callable[[], None]] = {
    "train": _train_policy,
    "evaluate": _evaluate_run,
    "study": _run_study,
    "expert": _create_expert,
    "new": _create_course,
    "copy": _copy_lab,
    "release": _build_release,
    "grade": _grade_submissions,
    "mark": _serve_marking_page,
    "export": _export_grades,
    "remove": _remove_student,
    "total": _write_totals,
    "sample": _write_sample,
}
"""The function of each subcommand, keyed by subcommand name.

Each function parses its options from `sys.argv`, and its docstring is its line in `--help`.
"""


def _pop_lab_argument() -> str:
    """Remove the lab name at `sys.argv[1]`, and return that name.

    Return "" if there is no argument, or if the first argument is an option.
    """
    has_lab_argument = len(sys.argv) > 1 and not sys.argv[1].startswith("-")
    return sys.argv.pop(1) if has_lab_argument else ""


def _configure_stdout() -> None:
    """Make `sys.stdout` escape unencodable characters and ignore `BrokenPipeError`."""
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    if not sys.stdout.isatty():
        pipe = _OutputPipe(sys.stdout.fileno(), "w", closefd=False)
        sys.stdout = io.TextIOWrapper(
            io.BufferedWriter(pipe), sys.stdout.encoding, sys.stdout.errors, line_buffering=True
        )


def main() -> None:
    _configure_stdout()
    command_arguments = sys.argv[1:2]
    if command_arguments == ["--version"]:
        print(f"gailkit {version('gailkit')}")
        return
    program_name = " ".join(["gailkit", *command_arguments])
    sys.argv = [program_name, *sys.argv[2:]]
    with exit_on_error():
        tyro.extras.subcommand_cli_from_dict(
            COMMANDS,
            prog="gailkit",
            description="A course kit on imitation learning. --version prints its version.",
            args=command_arguments,
        )
