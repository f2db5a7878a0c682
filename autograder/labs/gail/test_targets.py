import numpy as np
import pytest

from autograder.checks import close

from .conventions import uses_paper_convention

EXERCISE = "discriminator_targets"
DEFAULT_BATCH_SIZE = 128

pytestmark = pytest.mark.task(EXERCISE)


def format_shape(shape, batch_size):
    """Format `shape`, replacing `batch_size` with "n" if `batch_size` is greater than 2."""
    text = str(shape)
    return text.replace(str(batch_size), "n") if batch_size > 2 else text


@pytest.fixture
def targets(student):
    """The student's (expert targets, policy targets) for `DEFAULT_BATCH_SIZE`.

    This fixture fails every test unless all expert targets exceed all policy targets.
    """
    expert, policy = student.call_for_parts(EXERCISE, 2, DEFAULT_BATCH_SIZE)
    assert expert.size and policy.size, "One of the arrays is empty."
    if expert.max() < policy.min():
        assert not uses_paper_convention(student), (
            "Your targets and your reward both follow the GAIL paper, where D is the probability "
            "of 'policy'. That is working GAIL, so it costs only this task, "
            "which asked for 'expert'."
        )
        pytest.fail(
            "The targets are swapped: here D is the probability that a pair is the expert's."
        )
    assert expert.min() > policy.max(), (
        "The targets do not separate the expert's pairs from the policy's."
    )
    return expert, policy


@pytest.mark.weight(2)
def test_expert_targets_exceed_policy_targets(targets):
    assert np.isfinite(np.append(*targets)).all(), "The targets are not finite."


@pytest.mark.weight(3)
def test_targets_are_hard_labels(targets):
    expert, policy = targets
    assert policy.min() >= 0 and expert.max() <= 1, (
        "A target is a probability, but yours are out of range."
    )
    is_expert_exact = close(expert, np.ones(expert.size), 1e-6)
    is_policy_exact = close(policy, np.zeros(policy.size), 1e-6)
    assert is_expert_exact and is_policy_exact, (
        "The targets are soft, although the origin of every pair is known for certain."
    )


@pytest.mark.weight(3)
def test_target_shapes_follow_batch_size(student, targets, random):
    for batch_size in int(random.integers(3, 100)), 1, DEFAULT_BATCH_SIZE:
        arrays = student.call_for_parts(EXERCISE, 2, batch_size)
        for actual, default in zip(arrays, targets, strict=True):
            if batch_size != DEFAULT_BATCH_SIZE:
                assert actual.shape != default.shape, "The size is fixed: it ignores batch_size."
            shape_text = format_shape(actual.shape, batch_size)
            assert actual.shape == (batch_size, 1), (
                f"For a batch of n the shape must be (n, 1), not {shape_text}."
            )
            mean_difference = abs(actual.mean() - default.mean())
            assert mean_difference < 0.2, "The values change with the batch size."
