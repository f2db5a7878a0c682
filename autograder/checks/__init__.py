"""The API for hidden tests. It must stay stable, because tests in release bundles import it.

A failed assertion deducts the test's share of the task's points, and its message is shown to the
student. A message must therefore name the mistake and never the solution. Any other exception is
reported as a grader fault.
"""

from autograder.checks.eager import remark_if_only_eager
from autograder.checks.tools import (
    close,
    column,
    diagnose,
    extreme_logits,
    moderate_logits,
    rounded,
    sigmoid,
    softmax,
)
from autograder.grading.results import Curve
from autograder.grading.runner import Crash, NeedsPerson, SubmissionRunner
from autograder.submission.runs import OwnRun
from common.arrays import Array

Student = SubmissionRunner
"""An alias for the type of the `student` fixture, which hidden tests in release bundles import."""

__all__ = [
    "Array",
    "Crash",
    "Curve",
    "NeedsPerson",
    "OwnRun",
    "Student",
    "SubmissionRunner",
    "close",
    "column",
    "diagnose",
    "extreme_logits",
    "moderate_logits",
    "remark_if_only_eager",
    "rounded",
    "sigmoid",
    "softmax",
]
