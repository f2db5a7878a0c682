import numpy as np
import pytest

from autograder.checks import close, diagnose, extreme_logits, moderate_logits, sigmoid

from .conventions import uses_paper_convention

pytestmark = pytest.mark.task("imitation_reward")


def compute_rewards(logits):
    return np.logaddexp(0, logits)


@pytest.fixture
def call_reward(student, remark):
    """A function that calls the student's `imitation_reward` on logits of the expert class.

    The logits are negated first if the student uses the GAIL paper's convention for D.
    """
    sign = -1 if uses_paper_convention(student) else 1
    if sign < 0:
        remark("Your reward was read in the paper's convention, to go with your targets.")
    return lambda logits: student.call("imitation_reward", sign * logits)


@pytest.fixture
def logits(random, limits):
    return moderate_logits(random, int(random.integers(30, 60)), limits["moderate_logit"])


def diagnose_rewards(actual, logits):
    if actual.size != logits.size:
        return "The reward must have one value for each logit."
    if not np.isfinite(actual).all():
        return "The reward is NaN or infinite at ordinary logits. Does it take a logit for D?"
    expected = compute_rewards(logits)
    log_d = -compute_rewards(-logits)
    mistakes = {
        "The reward is -log D, which pays the policy for being unlike the expert.": -log_d,
        "The reward has the wrong sign: it is a cost, highest where D is low.": -expected,
        "The reward is log D. That can work, but it is not the one asked for.": log_d,
        "The reward is D itself, with no logarithm.": sigmoid(logits),
        "The reward is 1 - D, with no logarithm, and falls as D rises.": sigmoid(-logits),
        "The reward is the bare logit, as in AIRL, and not the one asked for.": logits,
        "The reward applies a second sigmoid, to something that is already D.": (
            compute_rewards(sigmoid(logits))
        ),
        "The reward is in bits: use the natural logarithm.": expected / np.log(2),
        "The reward does not depend on the logits.": np.full(logits.size, actual.flat[0]),
    }
    default_message = "The reward is not -log(1 - D)."
    if close(actual, expected, 0.1):
        default_message = "The reward is close, but outside the tolerance. Is an epsilon too large?"
    return diagnose(actual, mistakes, default_message)


def assert_rewards(actual, logits, tolerance):
    assert close(actual, compute_rewards(logits), tolerance), diagnose_rewards(actual, logits)


@pytest.mark.weight(4)
def test_reward_matches_reference(call_reward, logits, limits):
    assert_rewards(call_reward(logits), logits, limits["tolerance"])


@pytest.mark.weight(2)
def test_reward_increases_with_logit(call_reward, logits):
    rewards = call_reward(logits)
    assert rewards.size == logits.size, diagnose_rewards(rewards, logits)
    rises = np.diff(rewards.ravel()[np.argsort(logits.ravel())])
    assert np.all(rises > -1e-5) and rises.sum() > 1e-3, diagnose_rewards(rewards, logits)


@pytest.mark.weight(1.5)
def test_reward_keeps_shape_of_logits(call_reward, logits, limits):
    # The smallest batch has two rows, because the training loop never passes only one.
    for batch in logits, logits[:2], np.resize(logits, (512, 1)):
        rewards = call_reward(batch)
        assert_rewards(rewards, batch, limits["tolerance"])
        assert rewards.shape == batch.shape, "The reward must have the shape of the logits."


@pytest.mark.weight("extreme_share")
def test_reward_is_stable_at_extreme_logits(call_reward, logits, random, limits):
    assert_rewards(call_reward(logits), logits, tolerance=0.1)
    far = extreme_logits(random)
    rewards = call_reward(far)
    assert np.isfinite(rewards).all(), "The reward overflows at logits of +-100."
    assert close(rewards, compute_rewards(far), limits["tolerance"]), (
        "The reward levels off at large logits, as it does with an epsilon or a clip."
    )
