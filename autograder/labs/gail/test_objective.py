import numpy as np
import pytest

from autograder.checks import close, diagnose, remark_if_only_eager, rounded

EXERCISE = "clipped_objective"

pytestmark = pytest.mark.task(EXERCISE)


def compute_action_objectives(ratios, advantages, clip_range):
    capped_ratios = np.fmin(ratios, 1 + clip_range)
    floored_ratios = np.fmax(ratios, 1 - clip_range)
    return advantages * np.where(advantages > 0, capped_ratios, floored_ratios)


def diagnose_objective(actual, ratios, advantages, clip_range):
    objectives = compute_action_objectives(ratios, advantages, clip_range)
    clipped_ratios = ratios.clip(1 - clip_range, 1 + clip_range)
    unclipped = ratios * advantages
    clipped = clipped_ratios * advantages
    mistakes = {
        "The objective has the wrong sign. The caller negates it for the loss.": -objectives.mean(),
        "The objective is a sum over the batch, not a mean.": objectives.sum(),
        "Nothing is clipped.": unclipped.mean(),
        "Only the clipped term is used, so a harmful change is forgiven too.": clipped.mean(),
        "It takes the larger of the two terms.": np.fmax(unclipped, clipped).mean(),
        "The minimum is taken before the advantage, whose sign matters.": (
            np.mean(np.fmin(ratios, clipped_ratios) * advantages)
        ),
        "The minimum is taken of two means, and not for each action.": (
            min(unclipped.mean(), clipped.mean())
        ),
        "The ratio is clipped around 0, and not around 1.": (
            np.fmin(unclipped, ratios.clip(-clip_range, clip_range) * advantages).mean()
        ),
        "The product is clipped, and not the ratio.": (
            np.fmin(unclipped, unclipped.clip(1 - clip_range, 1 + clip_range)).mean()
        ),
        "The range is fixed at 0.2, and ignores clip_range.": (
            compute_action_objectives(ratios, advantages, 0.2).mean()
        ),
    }
    return diagnose(actual, mistakes, "This is not PPO's clipped objective.")


@pytest.fixture
def arguments(random):
    """The exercise's arguments: (ratios, advantages, clip_range).

    Eight ratios are below the clipping interval, eight within it and eight above it. Each group has
    advantages of both signs.
    """
    ratios = np.repeat([0.4, 1.0, 1.9], 8) + random.uniform(-0.1, 0.1, 24)
    advantages = np.tile([1, 1, 2, -1], 6) * random.uniform(1, 3, 24)
    return rounded(ratios), rounded(advantages), random.uniform(0.3, 0.4)


def assert_objective(student, limits, arguments):
    actual = student.call(EXERCISE, *arguments)
    expected = compute_action_objectives(*arguments).mean()
    assert actual.size == 1, "The objective must be one number: the mean over the batch."
    assert close(actual, expected, limits["tolerance"]), diagnose_objective(actual, *arguments)


@pytest.mark.weight(2)
def test_objective_matches_reference(student, arguments, limits):
    assert_objective(student, limits, arguments)


def test_objective_matches_reference_within_clip_range(student, arguments, limits):
    ratios, advantages, clip_range = arguments
    assert_objective(student, limits, (ratios[8:16], advantages[8:16], clip_range))


@pytest.mark.weight(2)
def test_gradient_matches_reference(student, arguments, limits, earned, remark):
    assert_objective(student, limits, arguments)
    ratios, advantages, _ = arguments
    is_unclipped = np.isclose(compute_action_objectives(*arguments), ratios * advantages)
    expected = advantages * is_unclipped / len(advantages)
    actual = student.gradient(EXERCISE, *arguments, of=0)
    assert close(actual, expected, limits["tolerance"]), (
        "The objective has no gradient, or a wrong one. Does it leave TensorFlow?"
    )
    remark_if_only_eager(student, earned, remark, EXERCISE, *arguments)
