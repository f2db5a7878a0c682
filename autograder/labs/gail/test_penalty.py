import numpy as np
import pytest

from autograder.checks import close, diagnose, rounded, sigmoid

from .networks import INPUT_SIZE, WEIGHT_COUNT, compute_logits, estimate_gradient, split_weights

pytestmark = pytest.mark.task("gradient_penalty")


def compute_input_gradients(weights, pairs):
    """Return the gradient of each logit with respect to its pair, as (batch, INPUT_SIZE)."""
    hidden_kernel, hidden_bias, output_kernel, _ = split_weights(weights)
    activations = np.tanh(pairs @ hidden_kernel + hidden_bias)
    return (1 - activations**2) * output_kernel.T @ hidden_kernel.T


def compute_penalty(weights, pairs, input_std):
    return np.sum((compute_input_gradients(weights, pairs) * input_std) ** 2) / len(pairs)


def diagnose_penalty(actual, weights, pairs, input_std):
    def compute_with_std(std):
        return compute_penalty(weights, pairs, std)

    expected = compute_with_std(input_std)
    gradients = compute_input_gradients(weights, pairs)
    norms = np.linalg.norm(gradients * input_std, axis=1)
    outputs = sigmoid(compute_logits(weights, pairs))
    mistakes = {
        "The penalty ignores input_std.": compute_with_std(1),
        "The slopes are divided by input_std, and should be multiplied.": (
            compute_with_std(1 / input_std)
        ),
        "input_std is applied after the square.": compute_with_std(np.sqrt(input_std)),
        "The penalty is a sum over the batch, not a mean.": expected * len(pairs),
        "The penalty is a mean over a row's entries, which should be summed.": (
            expected / INPUT_SIZE
        ),
        "The penalty is the length of the gradient, not its square.": norms.mean(),
        "This is WGAN's penalty, which aims at a length of 1.": np.mean((norms - 1) ** 2),
        "This is the slope of D, and not of the logit.": (
            compute_with_std(input_std * outputs * (1 - outputs))
        ),
        "The logits are averaged before their gradient is taken.": expected / len(pairs) ** 2,
        "The entries are summed before they are squared.": np.mean((gradients @ input_std) ** 2),
    }
    return diagnose(actual, mistakes, "The penalty is not the mean squared length of the gradient.")


@pytest.fixture
def arguments(random):
    """A tuple of the network's flat weights, a batch of pairs, and `input_std`."""
    weights = rounded(random.normal(0, 0.9, WEIGHT_COUNT))
    pairs = rounded(random.normal(size=(7, INPUT_SIZE)))
    return weights, pairs, rounded(random.uniform(1.5, 3, INPUT_SIZE))


def call_exercise(student, weights, pairs, input_std):
    """Return the student's penalty, and its gradient with respect to `weights`."""
    layers = split_weights(weights)
    return student.ask(
        "gradient_penalty", "gail.penalise", 2, weights=layers, pairs=pairs, std=input_std
    )


def assert_penalty(student, limits, arguments):
    actual, _ = call_exercise(student, *arguments)
    expected = compute_penalty(*arguments)
    assert close(actual, expected, limits["tolerance"]), diagnose_penalty(actual, *arguments)


@pytest.mark.weight(2)
def test_penalty_matches_reference(student, arguments, limits):
    assert_penalty(student, limits, arguments)


def test_penalty_matches_reference_for_unit_std(student, arguments, limits):
    weights, pairs, _ = arguments
    assert_penalty(student, limits, (weights, pairs[:3], np.ones(INPUT_SIZE)))


def test_gradient_reaches_network_weights(student, arguments):
    weights, pairs, input_std = arguments
    penalty, actual = call_exercise(student, *arguments)
    expected = estimate_gradient(lambda point: compute_penalty(point, pairs, input_std), weights)
    assert actual.any(), "The penalty has no gradient: it leaves TensorFlow, or stops the gradient."
    is_aligned = actual.shape == expected.shape and actual @ expected > 0
    assert is_aligned, diagnose_penalty(penalty, *arguments)
    if close(penalty, compute_penalty(*arguments), 1e-3):
        assert close(actual, expected, 1e-2), (
            "The penalty has the right value but the wrong gradient. Is part of it off the tape?"
        )
