"""Self-checks for the `visual` lab's exercises. The grader runs more tests, on other inputs."""

import math

import numpy as np

from checks.tools import call_compiled
from common.backend import keras, tf
from common.exercises import expect_shape
from labs.visual.layers import expect_layer


def call_exercise(function, expected_shape, *arguments):
    """Call `function`, and return its result as a NumPy array of `expected_shape`.

    All `arguments` except Python floats are first converted to tensors.
    """
    inputs = [
        argument if isinstance(argument, float) else tf.constant(argument, tf.float32)
        for argument in arguments
    ]
    return expect_shape(function(*inputs), expected_shape, function.__name__).numpy()


def test_soft_argmax_locates_peaks(spatial_soft_argmax):
    maps = np.zeros((1, 3, 5, 3))
    maps[0, 0, 4, 0] = 30
    maps[0, 2, 1, 1] = 30
    top_right, bottom_left, uniform = call_exercise(spatial_soft_argmax, (1, 3, 2), maps)[0]
    assert np.allclose(top_right, [1, -1], atol=1e-3), (
        f"A peak in the first row and the last column is at (1, -1), not at {top_right.round(2)}. "
        "Check the order of x and y, their ranges, and the axes of the softmax and of the sum."
    )
    assert np.allclose(bottom_left, [-0.5, 1], atol=1e-3), "Is each channel treated separately?"
    assert np.allclose(uniform, 0, atol=1e-3), "The keypoint of a constant map is (0, 0)."


def test_soft_argmax_normalises_each_channel_stably(spatial_soft_argmax):
    maps = np.full((1, 2, 2, 3), -1000.0)
    maps[0, 0] = [[0, 1000, -900], [math.log(3), 999, -900]]
    x = call_exercise(spatial_soft_argmax, (1, 3, 2), maps)[0, :, 0]
    assert np.isfinite(x).all(), "An exponential overflows, or all those of one map underflow."
    assert np.allclose(x, [0.5, -0.462, 0], atol=1e-3), (
        f"x should be 0.5, -0.462 and 0, not {x.round(3)}. Are values clipped, or channels mixed?"
    )


def test_soft_argmax_works_as_keras_layer(spatial_soft_argmax):
    expect_layer(spatial_soft_argmax, keras.Input((10, 10, 8)), (8, 2))


def test_critic_loss_is_lower_when_expert_scores_higher(critic_loss):
    unit_gradients = [[1, 0], [0, 1]]
    loss = call_exercise(critic_loss, (), [4, 6], [1, 3], unit_gradients, 0.0)
    assert loss < 0, "The loss should fall as the expert's scores rise above the policy's."
    assert np.isclose(loss, -3), f"The mean scores are 5 and 2, so the loss is -3, not {loss:.3g}."
    loss = call_exercise(critic_loss, (), [1, 3], [4, 6], unit_gradients, 0.0)
    assert np.isclose(loss, 3), "Swapping the expert's and the policy's scores negates the loss."


def test_critic_loss_penalises_only_norms_above_1(critic_loss):
    loss = call_exercise(critic_loss, (), [0, 0], [0, 0], [[0.3, 0.4], [0.1, 0]], 10.0)
    assert np.isclose(loss, 0), "Gradients with a norm below 1 cost nothing."
    loss = call_exercise(critic_loss, (), [0, 0], [0, 0], [[3, 4], [0.6, 0.8]], 3.0)
    assert np.isclose(loss, 24), f"Rows of norm 5 and 1, at a weight of 3, cost 24, not {loss:.3g}."


def test_critic_loss_compiles(critic_loss):
    call_compiled(lambda *tensors: critic_loss(*tensors, 10.0), *map(tf.ones, [4, 4, (4, 3)]))


def test_critic_reward_equals_log_d(critic_reward):
    low, middle, high, _ = call_exercise(critic_reward, (4,), [-95, 5, 105, 30], np.array(5))
    assert np.isfinite([low, high]).all(), "The reward is not finite at logits of +-100."
    assert max(low, middle, high) <= 0, "The logarithm of a probability is never positive."
    assert low < middle < high, "A higher score should earn a higher reward."
    assert np.isclose(middle, -math.log(2)), "At the expert's own score, D is 1/2."
    assert np.isclose(low, -100), "At a logit of -100, log D is -100. Does it level off?"


def test_information_reward_equals_log_probability_of_code(information_reward):
    logits = [[2, 2, 2], [100, -100, 0], [100, -100, 0], [0, 0, 0]]
    codes = np.eye(3)[[2, 0, 1, 0]]
    uniform, correct, wrong, _ = call_exercise(information_reward, (4,), logits, codes)
    assert np.isfinite([correct, wrong]).all(), "Q rounds to 0, and its logarithm is not finite."
    assert np.isclose(uniform, -math.log(3)), "If three codes are equally likely, log Q is -log 3."
    assert np.isclose(correct, 0, atol=1e-3), "If Q is certain of the true code, log Q is 0."
    assert np.isclose(wrong, -200), f"200 below the largest logit, log Q is -200, not {wrong:.3g}."


def test_information_reward_compiles(information_reward):
    call_compiled(information_reward, tf.ones((3, 3)), tf.eye(3))
