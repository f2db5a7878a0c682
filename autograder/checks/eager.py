"""Warns a student whose exercise passes in eager mode but fails to compile."""

from collections.abc import Callable
from typing import Any

from autograder.grading.runner import SubmissionRunner

ONLY_EAGER = (
    "It is right, but works only line by line, so your own run stops unless you pass --eager. "
    "Compiled code needs TensorFlow's operations: no NumPy, `.numpy()` or `if` on a tensor."
)


def remark_if_only_eager(
    student: SubmissionRunner,
    earned: Callable[[str], float],
    remark: Callable[[str], None],
    exercise: str,
    *arguments: Any,
) -> None:
    """Add the remark `ONLY_EAGER` if `exercise` has full points but fails to compile.

    Compilation is tested by calling the exercise with `arguments`.
    """
    if earned(exercise) == 1 and not student.compiles(exercise, *arguments):
        remark(ONLY_EAGER)
