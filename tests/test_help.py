"""Tests the `--help` of every command, and that the option forms which it omits still parse."""

import re
import sys

import pytest

from common.labs import KIT_ROOT, find_lab_directories
from common.settings import parse_options
from gailkit.cli import COMMANDS
from gailkit.grade import GradeConfig

LAB_COMMANDS = [
    f"{command} {lab}" for command in ("train", "study") for lab in find_lab_directories(KIT_ROOT)
]
COMMAND_LINES = [*(name for name in COMMANDS if name != "study"), *LAB_COMMANDS]


def read_help(command_line, monkeypatch, capsys):
    """Run `gailkit COMMAND_LINE --help` in this process, and return its output."""
    command, *arguments = command_line.split()
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.setattr(sys, "argv", [f"gailkit {command}", *arguments, "--help"])
    with pytest.raises(SystemExit) as exit_info:
        COMMANDS[command]()
    assert exit_info.value.code == 0
    return capsys.readouterr().out


@pytest.mark.parametrize("command_line", COMMAND_LINES)
def test_help_hides_none_and_type_names_of_positionals(command_line, monkeypatch, capsys):
    help_text = read_help(command_line, monkeypatch, capsys)
    assert f"usage: gailkit {command_line.split()[0]}" in help_text
    assert not re.search(r"\{None|None\}", help_text)
    assert not re.search(r"(?m)^\W*STR\b", help_text)


@pytest.mark.parametrize(
    ("command", "expected_flags"),
    [("grade", {"--no-curves"}), ("mark", set()), ("export", set()), ("release", set())],
)
def test_help_negates_only_flags_that_default_to_true(command, expected_flags, monkeypatch, capsys):
    help_text = read_help(command, monkeypatch, capsys)
    assert set(re.findall(r"--no-[\w-]+", help_text)) == expected_flags


def test_grade_parses_flags_and_optional_values():
    arguments = "class --out out --no-curves --replace --unconfined --checks current --workers 2"
    config = parse_options(GradeConfig, arguments.split())
    assert (config.curves, config.replace, config.unconfined) == (False, True, True)
    assert (config.checks, config.workers, config.release) == ("current", 2, None)


@pytest.mark.parametrize(("flag", "expected"), [("--absorbing", True), ("--no-absorbing", False)])
def test_train_parses_both_forms_of_flag(gail, flag, expected):
    assert parse_options(gail.Config, [flag]).absorbing is expected


def test_train_accepts_none_for_time_limit(gail):
    arguments = ["--env", "Ant", "--learner", "ppo"]
    assert parse_options(gail.Config, arguments).max_episode_steps is not None
    arguments += ["--max-episode-steps", "None"]
    assert parse_options(gail.Config, arguments).max_episode_steps is None
