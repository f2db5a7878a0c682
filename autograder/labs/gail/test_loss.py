import numpy as np
import pytest

from autograder.checks import (
    Crash,
    close,
    column,
    diagnose,
    extreme_logits,
    moderate_logits,
    remark_if_only_eager,
    sigmoid,
)

EXERCISE = "discriminator_loss"

pytestmark = pytest.mark.task(EXERCISE)


def compute_pair_losses(targets, logits):
    return np.logaddexp(0, logits) - targets * logits


def compute_loss(targets, logits):
    return compute_pair_losses(targets, logits).mean()


def compute_gradient(targets, logits):
    return (sigmoid(logits) - targets) / len(logits)


@pytest.fixture
def batches(random, limits):
    """Three (targets, logits) batches of different sizes, with expert rows in the first half."""
    batches = []
    for half_size in int(random.integers(10, 25)), 128, 2:
        targets = column([1] * half_size + [0] * half_size)
        batches.append((targets, moderate_logits(random, len(targets), limits["moderate_logit"])))
    return batches


def diagnose_loss(student, targets, logits):
    """Return the message that explains why the student's loss on this batch is wrong."""
    actual = student.call(EXERCISE, targets, logits)
    if actual.size > 1:
        return "The loss has a value for each pair; it must be reduced to one number."
    if not np.isfinite(actual).all():
        return "The loss is NaN or infinite at ordinary logits. Does it take the log of a logit?"
    losses = compute_pair_losses(targets, logits)
    expected = losses.mean()
    outputs = sigmoid(logits)
    clipped_logits = column(np.clip(logits, 1e-7, 1 - 1e-7))
    mistakes = {
        "The loss is a sum over the batch, not a mean.": losses.sum(),
        "The loss has the wrong sign: that is the log-likelihood.": -expected,
        "The loss applies a second sigmoid, to something that is already D.": (
            compute_loss(targets, outputs)
        ),
        "The loss has its two terms swapped, so it rewards wrong answers.": (
            compute_loss(1 - targets, logits)
        ),
        "The loss has targets and logits in each other's place.": compute_loss(logits, targets),
        "The loss broadcasts two shapes, so each logit meets every target.": (
            compute_loss(targets.T, logits)
        ),
        "The loss lacks the term for the policy's pairs.": (targets * losses).mean(),
        "The loss lacks the term for the expert's pairs.": ((1 - targets) * losses).mean(),
        "One term of the loss has the wrong sign.": ((2 * targets - 1) * losses).mean(),
        "The other term of the loss has the wrong sign.": ((1 - 2 * targets) * losses).mean(),
        "The loss is a squared error, not a cross-entropy.": np.square(outputs - targets).mean(),
        "The loss is in bits: use the natural logarithm.": expected / np.log(2),
        "The loss is twice the mean over the batch. Does it add a mean for each kind of pair?": (
            2 * expected
        ),
        "The loss treats the logits as if they were probabilities.": (
            -np.mean(targets * np.log(clipped_logits) + (1 - targets) * np.log(1 - clipped_logits))
        ),
        "The loss is a softmax over a single class, which is always 0.": 0,
        "The loss divides by a fixed batch size.": losses.sum() / 256,
    }
    default_message = "The loss is not the mean binary cross-entropy."
    if close(actual, expected, 0.05):
        default_message = "The loss is close, but outside the tolerance. Is an epsilon too large?"
    return diagnose(actual, mistakes, default_message)


def diagnose_gradient(student, targets, logits, gradient):
    if not close(student.call(EXERCISE, targets, logits), compute_loss(targets, logits), 1e-3):
        return diagnose_loss(student, targets, logits)
    if not gradient.any():
        return "The loss has no gradient: it leaves TensorFlow, or stops the gradient."
    return (
        "The loss has the right value but the wrong gradient. Is part of it cut off from the tape?"
    )


@pytest.mark.weight(2)
def test_loss_matches_reference(student, batches, limits):
    for targets, logits in batches:
        actual = student.call(EXERCISE, targets, logits)
        expected = compute_loss(targets, logits)
        assert close(actual, expected, limits["tolerance"]), diagnose_loss(student, targets, logits)
        assert actual.shape == (), f"The loss must be a scalar, not of shape {actual.shape}."


@pytest.mark.weight(2)
def test_gradient_moves_logits_towards_targets(student, batches):
    targets, logits = batches[1]
    gradient = student.gradient(EXERCISE, targets, logits, of=1)
    progress = gradient * (1 - 2 * targets)  # Positive where descent approaches the target.
    moves_both_classes = progress[targets == 0].any() and progress[targets == 1].any()
    is_descent = progress.min() >= 0 and moves_both_classes
    assert is_descent, diagnose_gradient(student, targets, logits, gradient)


@pytest.mark.weight(2)
def test_gradient_matches_reference(student, batches, limits):
    for targets, logits in batches:
        actual = student.gradient(EXERCISE, targets, logits, of=1)
        expected = compute_gradient(targets, logits)
        batch_size = len(logits)
        is_correct = close(batch_size * actual, batch_size * expected, limits["tolerance"])
        assert is_correct, diagnose_gradient(student, targets, logits, actual)


@pytest.mark.weight("extreme_share")
def test_loss_is_stable_at_extreme_logits(student, batches, random, limits):
    """A loss that is wrong only by a constant factor passes, since other tests check the scale."""
    targets, logits = batches[0]
    scale = student.call(EXERCISE, targets, logits).sum() / compute_loss(targets, logits)
    gradient = student.gradient(EXERCISE, targets, logits, of=1)
    expected_gradient = compute_gradient(targets, logits)
    batch_size = len(logits)
    is_proportional = scale > 0 and close(
        batch_size * gradient / scale, batch_size * expected_gradient, 0.01
    )
    is_usable = is_proportional or close(scale, 1, limits["tolerance"])
    assert is_usable, diagnose_loss(student, targets, logits)

    large_logits = np.resize(extreme_logits(random), logits.shape)
    for logits in large_logits, -large_logits:
        loss = student.call(EXERCISE, targets, logits).sum() / scale
        assert np.isfinite(loss), "The loss overflows at logits of +-100."
        assert close(loss, compute_loss(targets, logits), 2 * limits["tolerance"]), (
            "The loss levels off at large logits, as it does with an epsilon or a clip."
        )
        gradient = student.gradient(EXERCISE, targets, logits, of=1)
        assert np.isfinite(gradient).all(), "The gradient of the loss overflows at logits of +-100."


@pytest.mark.weight(0)
def test_loss_accepts_unbalanced_batch(student, batches, earned, remark):
    """A failure only adds a remark, because the training loop's batches are always balanced."""
    targets = column(np.arange(41) % 3 == 0)
    _, all_logits = batches[1]
    logits = all_logits[:41]
    try:
        actual = student.call(EXERCISE, targets, logits)
        is_correct = close(actual, compute_loss(targets, logits), 0.01)
    except Crash:
        is_correct = False
    if not is_correct and earned(EXERCISE) == 1:
        remark(
            "The loss must take any batch, of any size and with its targets in any order. Yours "
            "needs two equal halves. The loop's batches are like that, so this costs nothing."
        )


@pytest.mark.weight(0)
def test_loss_compiles(student, batches, earned, remark):
    remark_if_only_eager(student, earned, remark, EXERCISE, *batches[0])
