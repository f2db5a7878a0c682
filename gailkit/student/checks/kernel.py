"""Inspects the running notebook: the cells that its kernel executed, and its saved state."""

import importlib
import json
import re
import sys
import time
from typing import Any

from autograder.submission.parsed_submission import ParsedSubmission
from autograder.submission.statements import Cell, Statement, split_statements
from common.errors import KitError

from .workspace import WORKSPACE_DIRECTORY, collect_submission_files, load_release


def get_shell() -> Any:
    """Return the IPython shell, or `None` outside IPython."""
    module = sys.modules.get("IPython")  # Importing IPython would slow down the self-checks.
    return module.get_ipython() if module else None


def get_namespace() -> dict[str, Any]:
    return vars(sys.modules["__main__"])


def is_on_colab() -> bool:
    return "google.colab" in sys.modules


def read_submission_files() -> dict[str, bytes]:
    """Return the contents of the files to submit, keyed by file name.

    On Colab, the only file is the notebook as it currently is in the browser.
    """
    if not is_on_colab():
        return collect_submission_files()
    messages = importlib.import_module("google.colab._message")
    reply = messages.blocking_request("get_ipynb")
    if reply is None:
        raise KitError("Colab did not send the notebook in time. Run this cell again.")
    return {"this notebook": json.dumps(reply["ipynb"]).encode()}


def find_executed_definition(name: str) -> Statement | None:
    """Return the last executed `def` of `name`, or `None` if the kernel has executed none.

    If the cell of that `def` has a syntax error, return the first statement with an error instead.
    """
    shell = get_shell()
    history = shell.history_manager.input_hist_raw if shell else []
    for text in reversed(history):
        if re.search(rf"(?m)^def +{name}\b", text):
            statements = split_statements(Cell(f"the cell of {name}", text, is_code=True))
            if errors := [statement for statement in statements if statement.error]:
                return errors[0]
            definitions = [statement for statement in statements if name in statement.bound_names]
            return definitions[-1] if definitions else None
    return None


def _list_unsaved_exercises(submission: ParsedSubmission) -> list[str]:
    """Return the exercises whose last executed definition is in none of the saved files."""
    unsaved = []
    for name in load_release().exercises:
        saved = [
            *submission.candidates.get(name, {}).values(),
            *submission.alternatives.get(name, []),
        ]
        known_asts = {candidate.statement.normalized_ast for candidate in saved}
        known_asts |= load_release().statements
        executed = find_executed_definition(name)
        if executed and not executed.error and executed.normalized_ast not in known_asts:
            unsaved.append(name)
    return unsaved


def describe_last_save(submission: ParsedSubmission) -> str:
    """Return a warning with the time since each notebook was saved, and any unsaved exercises.

    A kernel cannot see edits to text cells, so there is a warning even if all exercises are saved.
    """
    warnings = []
    for path in sorted(WORKSPACE_DIRECTORY.glob("*.ipynb")):
        seconds = time.time() - path.stat().st_mtime
        age = f"{seconds:.0f} seconds" if seconds < 120 else f"{seconds / 60:.0f} minutes"
        warnings.append(f"{path.name} was last saved {age} ago.")
    if unsaved := _list_unsaved_exercises(submission):
        warnings.append(f"Your latest {' and '.join(unsaved)} is not saved.")
    advice = "Edits that are not saved do not count. If you made any, save and run this again."
    return " ".join(["Warning:", *warnings, advice])
