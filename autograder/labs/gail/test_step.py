import numpy as np
import pytest

from autograder.checks import Crash, close, diagnose, rounded, sigmoid
from autograder.checks.eager import ONLY_EAGER

from .networks import (
    HIDDEN_SIZE,
    INPUT_SIZE,
    WEIGHT_COUNT,
    compute_logits,
    estimate_gradient,
    split_weights,
)

EXERCISE = "discriminator_step"
BATCH_SIZE = 6
MOMENTUM = 0.7

pytestmark = pytest.mark.task(EXERCISE)


def compute_error(weights, pairs):
    """Return the value of the `error` stub that `probe.take_steps` passes to the exercise."""
    return np.mean((compute_logits(weights, pairs) - 1) ** 2)


def compute_penalty(weights, pairs):
    """Return the value of the `penalty` stub that `probe.take_steps` passes to the exercise."""
    return np.mean(compute_logits(weights, pairs)[:, 0] * pairs[:, 0] ** 2)


def compute_gradient(weights, pairs, error_coef=1, penalty_coef=1):
    def compute_loss(point):
        terms = [compute_error(point, pairs), compute_penalty(point, pairs)]
        return np.dot([error_coef, penalty_coef], terms)

    return estimate_gradient(compute_loss, weights)


class StepTrace:
    """The inputs and the results of two calls of the exercise. Weights are flat vectors."""

    def __init__(self, student, rng):
        self.student = student
        self.learning_rate = rng.uniform(0.1, 0.2)
        self.initial_weights = rounded(rng.normal(0, 0.7, WEIGHT_COUNT))
        self.batches = rounded(rng.normal(size=(2, BATCH_SIZE, INPUT_SIZE)))
        self.first_batch, self.second_batch = self.batches
        results = self.run_steps(graph=False)
        self.loss, self.logits, self.updated_weights, _, _, self.final_weights = results
        self.update = (self.initial_weights - self.updated_weights) / self.learning_rate
        """The first weight decrease divided by the learning rate. It should equal the gradient."""

    def run_steps(self, graph):
        return self.student.ask(
            EXERCISE,
            "gail.take_steps",
            6,
            rates=[self.learning_rate, MOMENTUM],
            weights=split_weights(self.initial_weights),
            batches=self.batches,
            graph=graph,
        )


def diagnose_update(trace):
    weights = trace.initial_weights
    pairs = trace.first_batch

    def compute_error_of_outputs(point):
        return np.mean((sigmoid(compute_logits(point, pairs)) - 1) ** 2)

    expected = compute_gradient(weights, pairs)
    error_gradient = compute_gradient(weights, pairs, penalty_coef=0)
    penalty_gradient = compute_gradient(weights, pairs, error_coef=0)
    next_gradient = compute_gradient(weights - trace.learning_rate * expected, pairs)
    is_last_layer = np.arange(WEIGHT_COUNT) >= WEIGHT_COUNT - HIDDEN_SIZE - 1
    mistakes = {
        "The weights do not move. Are the gradients applied, to the network itself?": 0 * expected,
        "The step goes uphill. An optimiser already subtracts the gradient.": -expected,
        "The step ignores the penalty. Is it left out, or computed outside the tape?": (
            error_gradient
        ),
        "The step ignores the error. Are the logits computed outside the tape?": penalty_gradient,
        "The penalty is subtracted, which rewards a steep D.": error_gradient - penalty_gradient,
        "`error` is given D, and should be given the logits.": (
            penalty_gradient + estimate_gradient(compute_error_of_outputs, weights)
        ),
        "The step is half as long as it should be. The loss is a sum of two terms.": expected / 2,
        "Only the last layer learns.": expected * is_last_layer,
        "Only the first layer learns.": expected * ~is_last_layer,
        "The gradients are applied twice.": (2 + MOMENTUM) * expected,
        "It takes two steps, and should take one.": (1 + MOMENTUM) * expected + next_gradient,
    }
    default_message = "The weights do not move as the given optimiser would move them."
    return diagnose(trace.update, mistakes, default_message)


def is_update_correct(trace, tolerance):
    expected = compute_gradient(trace.initial_weights, trace.first_batch)
    return close(trace.update, expected, tolerance)


@pytest.fixture
def trace(student, random):
    return StepTrace(student, random)


@pytest.mark.weight(4)
def test_update_matches_gradient(trace, limits):
    assert is_update_correct(trace, limits["tolerance"]), diagnose_update(trace)


@pytest.mark.weight(1.5)
def test_update_lowers_error_and_changes_all_weights(trace):
    # The correct update raises the error where the penalty's gradient outweighs the error's.
    is_correct = is_update_correct(trace, tolerance=1e-3)
    error_gradient = compute_gradient(trace.initial_weights, trace.first_batch, penalty_coef=0)
    lowers_error = trace.update @ error_gradient > 0
    assert is_correct or (lowers_error and np.all(trace.update != 0)), diagnose_update(trace)


@pytest.mark.weight(1.5)
def test_second_update_includes_momentum(trace, limits):
    assert is_update_correct(trace, limits["tolerance"]), diagnose_update(trace)
    expected = MOMENTUM * trace.update + compute_gradient(trace.updated_weights, trace.second_batch)
    actual = (trace.updated_weights - trace.final_weights) / trace.learning_rate
    assert close(actual, expected, limits["tolerance"]), (
        "The second step lacks the optimiser's momentum. Let the given optimiser move the weights."
    )


@pytest.mark.weight(2)
def test_step_returns_loss_before_update(trace, limits):
    error = compute_error(trace.initial_weights, trace.first_batch)
    penalty = compute_penalty(trace.initial_weights, trace.first_batch)
    updated_error = compute_error(trace.updated_weights, trace.first_batch)
    updated_penalty = compute_penalty(trace.updated_weights, trace.first_batch)
    mistakes = {
        "The loss that is returned lacks the penalty.": error,
        "The loss that is returned is the one after the step.": updated_error + updated_penalty,
    }
    default_message = "The loss that is returned is not the sum of the two terms."
    is_correct = close(trace.loss, error + penalty, limits["tolerance"])
    assert is_correct, diagnose(trace.loss, mistakes, default_message)


@pytest.mark.weight(1)
def test_step_returns_logits_before_update(trace, limits):
    expected = compute_logits(trace.initial_weights, trace.first_batch)
    updated_logits = compute_logits(trace.updated_weights, trace.first_batch)
    mistakes = {
        "The logits that are returned are those after the step.": updated_logits,
        "It returns D, and should return the logits.": sigmoid(expected),
    }
    default_message = "The logits that are returned are not the network's."
    is_correct = close(trace.logits, expected, limits["tolerance"])
    assert is_correct, diagnose(trace.logits, mistakes, default_message)


@pytest.mark.weight(0)
def test_step_compiles(trace, earned, remark):
    if earned(EXERCISE) == 1:
        try:
            trace.run_steps(graph=True)
        except Crash:
            remark(ONLY_EAGER)
