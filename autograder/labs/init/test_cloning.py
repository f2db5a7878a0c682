import numpy as np
import pytest

from autograder.checks import close, diagnose, remark_if_only_eager, rounded

EXERCISE = "cloning_loss"
NO_GRADIENT = "The loss gives no gradient. Does it pass through NumPy?"

pytestmark = pytest.mark.task(EXERCISE)


@pytest.fixture
def batches(random):
    """Three (expert actions, policy actions) batches: Ant-sized, pendulum-sized and single-row."""
    batch_size = int(random.integers(30, 60))
    batches = []
    for shape in (batch_size, 8), (batch_size + 3, 1), (1, 3):
        expert = random.uniform(-1, 1, shape)
        errors = random.uniform(0.2, 2, shape) * random.choice([-1, 1], shape)
        batches.append((rounded(expert), rounded(expert + errors)))
    return batches


def compute_loss(expert, policy):
    return np.sum((policy - expert) ** 2) / len(expert)


def diagnose_loss(actual, expert, policy):
    if actual.size != 1:
        return "The loss must be one number for the whole batch."
    if not np.isfinite(actual).all():
        return "The loss is NaN or infinite for ordinary actions."
    expected = compute_loss(expert, policy)
    errors = policy - expert
    mistakes = {
        "The loss has the wrong sign.": -expected,
        "The loss averages an action's values, which should add up.": np.mean(errors**2),
        "The loss is a sum over the batch, where it should be a mean.": np.sum(errors**2),
        "The loss has the two axes the wrong way round.": np.sum(errors**2) / errors.shape[1],
        "The loss has a factor of a half, which was not asked for.": expected / 2,
        "The loss is the distance, not its square.": np.linalg.norm(errors, axis=1).mean(),
        "The loss is the root of what was asked for.": np.sqrt(expected),
        "The loss adds up absolute errors, not squared ones.": np.abs(errors).sum(1).mean(),
        "The loss squares after adding, so errors cancel.": np.mean(errors.sum(1) ** 2),
        "Nothing is squared, so errors of opposite sign cancel.": errors.sum(1).mean(),
        "Nothing is squared, so opposite errors cancel.": -errors.sum(1).mean(),
        "The loss subtracts squares. Subtract first.": np.sum(policy**2 - expert**2, 1).mean(),
        "The loss adds the two actions.": np.sum((policy + expert) ** 2, 1).mean(),
    }
    return diagnose(actual, mistakes, "The loss is not the mean squared distance.")


@pytest.mark.weight(2)
def test_loss_matches_reference(student, batches, limits):
    for expert, policy in batches:
        actual = student.call(EXERCISE, expert, policy)
        expected = compute_loss(expert, policy)
        assert close(actual, expected, limits["tolerance"]), diagnose_loss(actual, expert, policy)
        assert actual.shape == (), "The loss must be a scalar, of shape ()."


@pytest.mark.weight(2)
def test_gradient_moves_actions_towards_expert(student, batches):
    expert, policy = batches[0]
    diagnosis = diagnose_loss(student.call(EXERCISE, expert, policy), expert, policy)
    gradient = student.gradient(EXERCISE, expert, policy, of=1)
    assert gradient.any(), NO_GRADIENT
    assert np.array_equal(np.sign(gradient), np.sign(policy - expert)), diagnosis


@pytest.mark.weight(1)
def test_gradient_matches_reference(student, batches, limits):
    for expert, policy in batches:
        loss = student.call(EXERCISE, expert, policy)
        actual = student.gradient(EXERCISE, expert, policy, of=1) * len(expert)
        expected = 2 * (policy - expert)
        assert actual.any(), NO_GRADIENT
        assert close(actual, expected, limits["tolerance"]), diagnose_loss(loss, expert, policy)


@pytest.mark.weight(0)
def test_loss_compiles(student, batches, earned, remark):
    remark_if_only_eager(student, earned, remark, EXERCISE, *batches[0])
