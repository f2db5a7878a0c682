import numpy as np
import pytest

from autograder.checks import close, diagnose, remark_if_only_eager, rounded, sigmoid

EXERCISE = "critic_loss"
INPUT_SIZE = 6

pytestmark = pytest.mark.task(EXERCISE)


@pytest.fixture
def batch(random):
    """The expert's scores, the policy's scores, and the gradients that are passed as `slopes`.

    The two mean scores have opposite signs. The gradient norms alternate between below and above 1.
    """
    batch_size = int(random.integers(30, 60))
    slopes = random.normal(size=(batch_size, INPUT_SIZE))
    norms = random.uniform(0.1, 0.8, batch_size)
    norms += (np.arange(batch_size) % 2) * random.uniform(1, 3, batch_size)
    slopes *= (norms / np.linalg.norm(slopes, axis=1))[:, None]
    expert_scores = random.normal(2, 1, batch_size)
    policy_scores = random.normal(-0.8, 1, batch_size)
    return rounded(expert_scores), rounded(policy_scores), rounded(slopes)


def compute_penalty(slopes):
    return np.mean(np.maximum(np.linalg.norm(slopes, axis=1) - 1, 0) ** 2)


def call_exercise(student, expert_scores, policy_scores, slopes, weight):
    loss = student.call(EXERCISE, expert_scores, policy_scores, slopes, weight)
    assert loss.size == 1, "The loss must be one number for the whole batch."
    assert np.isfinite(loss).all(), "The loss is NaN or infinite for ordinary scores."
    return loss


def diagnose_distance(actual, expert_scores, policy_scores):
    expected = policy_scores.mean() - expert_scores.mean()
    sum_of_means = policy_scores.mean() + expert_scores.mean()
    cross_entropy = -np.log(sigmoid(expert_scores)).mean() - np.log(sigmoid(-policy_scores)).mean()
    mistakes = {
        "The distance has the wrong sign: this loss would lower the expert's scores.": -expected,
        "The scores are summed, where they should be averaged.": expected * len(expert_scores),
        "The distance has a factor of a half.": expected / 2,
        "Both kinds of score count with the same sign.": sum_of_means,
        "Both kinds of score count with a minus.": -sum_of_means,
        "The scores pass through a sigmoid. They are not logits.": (
            sigmoid(policy_scores).mean() - sigmoid(expert_scores).mean()
        ),
        "That is the cross-entropy, not the Wasserstein estimate.": cross_entropy,
        "The distance is missing, or is multiplied by the weight too.": 0,
    }
    return diagnose(actual, mistakes, "Without its penalty, the loss is not minus the distance.")


def diagnose_penalty(actual, slopes, weight):
    expected = compute_penalty(slopes)
    norms = np.linalg.norm(slopes, axis=1)
    excess = np.maximum(norms - 1, 0)
    mistakes = {
        "The penalty is missing, or ignores its weight.": 0,
        "The penalty is subtracted, so it would reward steepness.": -expected,
        "The penalty also punishes slopes shorter than 1.": np.mean((norms - 1) ** 2),
        "The penalty punishes all steepness, not only that beyond 1.": np.mean(norms**2),
        "The penalty is a sum over the rows, where it should be a mean.": expected * len(slopes),
        "The mean is over the steep rows only, not over all.": np.mean(excess[excess > 0] ** 2),
        "The excess is not squared.": excess.mean(),
        "The penalty squares the mean. Square first.": excess.mean() ** 2,
        "The length lacks its square root.": np.mean(np.maximum(norms**2 - 1, 0) ** 2),
        "The length is squared before 1 is taken off.": np.maximum(norms**2 - 1, 0).mean(),
        "One length is taken of all rows together.": (np.linalg.norm(slopes) - 1) ** 2,
        "The lengths are those of the columns, not of the rows.": compute_penalty(slopes.T),
        "Each entry is compared with 1, not the row's length.": (
            compute_penalty(slopes.reshape(-1, 1))
        ),
    }
    return diagnose(actual / weight, mistakes, "The penalty is not the one in the docstring.")


@pytest.mark.weight(2)
def test_distance_matches_reference(student, batch, limits):
    expert_scores, policy_scores, _ = batch
    # With norms just above 1 and a weight of 0, no common mistake in the penalty has an effect.
    slopes = (1 + 1e-6) * np.eye(INPUT_SIZE)[np.arange(len(expert_scores)) % INPUT_SIZE]
    actual = call_exercise(student, expert_scores, policy_scores, slopes, 0.0)
    is_correct = close(actual, policy_scores.mean() - expert_scores.mean(), limits["tolerance"])
    assert is_correct, diagnose_distance(actual, expert_scores, policy_scores)


@pytest.mark.weight(3)
def test_penalty_matches_reference(student, batch, limits):
    *_, slopes = batch
    scores = np.zeros(len(slopes))  # Equal scores make the distance 0.
    for weight in 3.0, 10.0:
        loss = call_exercise(student, scores, scores, slopes, weight)
        actual = loss - call_exercise(student, scores, scores, slopes, 0.0)
        is_correct = close(actual, weight * compute_penalty(slopes), limits["tolerance"])
        assert is_correct, diagnose_penalty(actual, slopes, weight)


@pytest.mark.weight(1)
def test_loss_and_gradients_match_reference(student, batch, limits):
    test_distance_matches_reference(student, batch, limits)
    test_penalty_matches_reference(student, batch, limits)
    high_scores, low_scores, slopes = batch
    weight = 3.0
    for expert_scores, policy_scores in (high_scores, low_scores), (low_scores, high_scores):
        actual = call_exercise(student, expert_scores, policy_scores, slopes, weight)
        expected = policy_scores.mean() - expert_scores.mean() + weight * compute_penalty(slopes)
        assert close(actual, expected, limits["tolerance"]), (
            "The loss is wrong when the policy's scores are the higher. Is there an absolute value?"
        )
        assert actual.shape == (), "The loss must be a scalar, of shape ()."

    norms = np.linalg.norm(slopes, axis=1, keepdims=True)
    ones = np.ones(len(slopes))
    expected_gradients = [-ones, ones, 2 * weight * np.maximum(norms - 1, 0) * slopes / norms]
    for index, expected in enumerate(expected_gradients):
        actual = student.gradient(EXERCISE, *batch, weight, of=index) * len(slopes)
        assert close(actual, expected, limits["tolerance"]), (
            "A gradient is lost on the way. Does a part of the loss pass through NumPy?"
        )


@pytest.mark.weight(0)
def test_loss_compiles(student, batch, earned, remark):
    remark_if_only_eager(student, earned, remark, EXERCISE, *batch, 10.0)
