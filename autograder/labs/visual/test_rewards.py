import numpy as np
import pytest

from autograder.checks import (
    close,
    diagnose,
    extreme_logits,
    remark_if_only_eager,
    rounded,
    sigmoid,
    softmax,
)


def assert_critic_reward(student, logits, expert_score, limits):
    """Assert that `critic_reward` is correct for `expert_score + logits`, and return its result."""
    expert_score = rounded(expert_score)
    scores = rounded(logits + expert_score)
    logits = scores - expert_score  # Recompute the logits from the rounded scores.
    actual = student.call("critic_reward", scores, expert_score)
    expected = -np.logaddexp(0, -logits)
    gail_rewards = np.logaddexp(0, logits)
    without_offset = -np.logaddexp(0, -scores)
    mistakes = {
        "That is -log(1 - D), which is positive, and so pays for delay.": gail_rewards,
        "That is -log D, which pays for being unlike the expert.": -expected,
        "That is log(1 - D): the lead has the wrong sign.": -gail_rewards,
        "The expert's score is ignored, so the critic's offset counts.": without_offset,
        "The expert's score is added, not taken off.": -np.logaddexp(0, -scores - expert_score),
        "The expert's score is taken off after the logarithm.": without_offset - expert_score,
        "That is D, without the logarithm.": sigmoid(logits),
        "That is the lead itself, which can be positive.": logits,
    }
    default_message = "That is not log D."
    if np.abs(logits).max() > 50:
        default_message = "The reward overflows or levels off at large leads. Work from the logit."
    assert close(actual, expected, limits["tolerance"]), diagnose(actual, mistakes, default_message)
    return actual


@pytest.mark.task("critic_reward")
@pytest.mark.weight(3)
def test_critic_reward_matches_reference(student, random, limits):
    for expert_score in random.uniform(1, 3), random.uniform(-3, -1):
        assert_critic_reward(student, random.uniform(-4, 4, 41), expert_score, limits)


@pytest.mark.task("critic_reward")
@pytest.mark.weight(1)
def test_critic_reward_matches_reference_at_zero_expert_score(student, random, limits):
    assert_critic_reward(student, random.uniform(-4, 4, 41), expert_score=0, limits=limits)


@pytest.mark.task("critic_reward")
@pytest.mark.weight(2)
def test_critic_reward_is_stable_at_extreme_logits(student, random, limits):
    test_critic_reward_matches_reference(student, random, limits)
    logits = extreme_logits(random).ravel()
    rewards = assert_critic_reward(student, logits, expert_score=2, limits=limits)
    assert rewards.shape == logits.shape, "The rewards must have shape (batch,)."


def sample_logits_and_codes(rng, batch_size=37, code_count=3, bound=3):
    """Sample logits and independent one-hot codes, so a code often differs from the argmax."""
    logits = rounded(rng.uniform(-bound, bound, (batch_size, code_count)))
    return logits, np.eye(code_count)[rng.integers(code_count, size=batch_size)]


def assert_information_reward(student, logits, codes, limits):
    """Assert that `information_reward(logits, codes)` is correct, and return its result."""
    actual = student.call("information_reward", logits, codes)
    log_probs = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    expected = (codes * log_probs).sum(1)
    batch_log_probs = logits - np.logaddexp.reduce(logits, axis=0)
    code_logits = (codes * logits).sum(1)
    mistakes = {
        "That is the cross-entropy, -log Q, which pays for hiding the code.": -expected,
        "That is Q, without the logarithm.": np.exp(expected),
        "That is the code's logit, with no softmax.": code_logits,
        "The softmax is over the batch, not over the codes.": (codes * batch_log_probs).sum(1),
        "Each logit gets a sigmoid, not a softmax.": -np.logaddexp(0, -code_logits),
        "That is the likeliest code's log Q, not the true code's.": log_probs.max(1),
        "The rewards are averaged over the batch. Each pair needs its own.": expected.mean(),
        "The one-hot row is averaged, not summed.": expected / codes.shape[1],
        "There is still a value for each code.": codes * log_probs,
        "The true code is never picked out.": log_probs,
    }
    default_message = "That is not log Q of the true code."
    if np.abs(logits).max() > 50:
        default_message = (
            "The reward overflows or levels off at large logits. Work from the logits."
        )
    assert close(actual, expected, limits["tolerance"]), diagnose(actual, mistakes, default_message)
    return actual


@pytest.mark.task("information_reward")
@pytest.mark.weight(2)
def test_information_reward_matches_reference(student, random, limits):
    logits, codes = sample_logits_and_codes(random)
    assert_information_reward(student, logits, codes, limits)


@pytest.mark.task("information_reward")
@pytest.mark.weight(1)
def test_information_reward_gradient_matches_reference(student, random, limits):
    logits, codes = sample_logits_and_codes(random)
    assert_information_reward(student, logits, codes, limits)
    gradient = student.gradient("information_reward", logits, codes, of=0)
    assert close(gradient, codes - softmax(logits, 1), limits["tolerance"]), (
        "The gradient is lost or wrong. Does the reward pass through NumPy?"
    )


@pytest.mark.task("information_reward")
@pytest.mark.weight(1)
def test_information_reward_accepts_any_shape_and_extreme_logits(student, random, limits):
    for batch_size, code_count, bound in (37, 3, 3), (5, 5, 3), (1, 2, 3), (40, 4, 100):
        logits, codes = sample_logits_and_codes(random, batch_size, code_count, bound)
        rewards = assert_information_reward(student, logits, codes, limits)
        assert rewards.shape == (batch_size,), "The rewards must have shape (batch,)."


@pytest.mark.task("information_reward")
@pytest.mark.weight(0)
def test_information_reward_compiles(student, random, earned, remark):
    logits = random.normal(size=(3, 3))
    remark_if_only_eager(student, earned, remark, "information_reward", logits, np.eye(3))
