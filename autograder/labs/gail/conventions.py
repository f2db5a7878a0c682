"""Detects a student who defines D as the probability of "policy", as the GAIL paper does."""

import numpy as np

from autograder.checks import Crash, SubmissionRunner, column


def uses_paper_convention(student: SubmissionRunner) -> bool:
    """Return whether the student's targets are swapped and their reward decreases with D.

    That combination is a valid GAIL implementation. The result is False if either exercise crashes.
    """
    try:
        return _has_decreasing_reward(student) and _has_swapped_targets(student)
    except Crash:
        return False


def _has_decreasing_reward(student: SubmissionRunner) -> bool:
    logits = column(np.linspace(-3, 3, 7))
    rewards = student.call("imitation_reward", logits).ravel()
    return rewards.size == logits.size and bool(np.all(np.diff(rewards) < 0))


def _has_swapped_targets(student: SubmissionRunner) -> bool:
    expert, policy = student.call_for_parts("discriminator_targets", 2, 128)
    return bool(expert.size and policy.size and expert.max() < policy.min())
