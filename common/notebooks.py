"""The functions with which a lab's notebook displays and runs the lab's script."""

from __future__ import annotations

import inspect
import os
import re
import sys
from types import ModuleType

from common.errors import KitError
from common.exercises import Exercise
from common.settings import parse_options


def is_being_graded() -> bool:
    """Return whether nbgrader is autograding, so the notebook skips self-checks and training."""
    return os.getenv("NBGRADER_EXECUTION") == "autograde"


def show_lines(*functions: Exercise) -> None:
    """Print the source of `functions`, with the line numbers of their source files."""
    for function in functions:
        lines, first_line_number = inspect.getsourcelines(function)
        numbered_lines = enumerate(lines, first_line_number)
        print("".join(f"{number:4}  {line}" for number, line in numbered_lines))


def split_options(options: str) -> list[str]:
    """Split `options` into arguments like a shell, but keep backslashes and apostrophes literal.

    Spaces inside quotes do not split an argument.
    """
    if re.search(r"[\a\b\f\v]|\S[\t\r\n][^\s-]", options):
        raise KitError('Python took a backslash for an escape. Put an r first: r"--out C:\\runs".')
    matches = re.findall(r"""(--[\w.-]+=)?(?:"([^"]*)"|'(.*?)'(?!\S)|(\S+))""", options)
    return ["".join(groups) for groups in matches]


def run_in_notebook(script: ModuleType, options: str) -> None:
    """Run `script.main` with the command-line `options`, without ever exiting the kernel."""
    try:
        config = parse_options(script.Config, split_options(options), f"{script.__name__}.py")
        script.main(config)
    except SystemExit:
        pass  # The parser has printed its help or its error message.
    except KitError as error:
        print(error, file=sys.stderr)
    except KeyboardInterrupt:
        print("Stopped.")
