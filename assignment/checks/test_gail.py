"""Properties that right answers have. The grader checks more, on inputs of its own."""

import math

import numpy as np
from checks.tools import in_compiled_code

from common.backend import tf
from common.errors import KitError
from common.exercises import expect_pair, expect_shape


def column(*numbers):
    return tf.reshape(tf.constant(numbers, tf.float32), (-1, 1))


def near(value, expected):
    return np.allclose(value, expected, rtol=1e-3, atol=1e-3)


def targets_of(function, size):
    return [
        each.numpy()
        for each in expect_pair(function(size), [(size, 1)] * 2, "discriminator_targets")
    ]


def loss_of(function, targets, logits):
    return float(
        expect_shape(function(column(*targets), column(*logits)), (), "discriminator_loss")
    )


def rewards_of(function, *logits):
    return expect_shape(function(column(*logits)), (len(logits), 1), "imitation_reward").numpy()


def test_targets_follow_the_batch_size(discriminator_targets):
    for size in (1, 5, 128):
        targets_of(discriminator_targets, size)


def test_targets_are_certain_and_differ(discriminator_targets):
    expert, policy = targets_of(discriminator_targets, 5)
    assert np.ptp(expert) == np.ptp(policy) == 0, "All pairs of one kind deserve the same target."
    assert np.all(expert != policy), "With equal targets, D has nothing to tell apart."
    assert near(expert * (1 - expert) + policy * (1 - policy), 0), (
        "A target is a probability, and we know for certain where each pair came from."
    )


def test_targets_use_our_convention(discriminator_targets):
    expert, policy = targets_of(discriminator_targets, 5)
    assert np.all(expert >= policy), (
        "The targets are swapped. That is the paper's convention; our D stands for 'expert'."
    )


def has_the_right_start(function):
    """If not, `test_loss_of_a_coin_toss` has the hint, and any other would mislead."""
    return near(loss_of(function, [1, 0], [0, 0]), math.log(2))


def test_loss_of_a_coin_toss(discriminator_loss):
    single = loss_of(discriminator_loss, [1, 0], [0, 0])
    assert single > 0, "A cross-entropy is positive. Check the sign."
    assert near(loss_of(discriminator_loss, [1, 1, 1, 0, 0, 0], [0] * 6), single), (
        "The loss changes with the size of the batch. Is it a sum where it should be a mean?"
    )
    assert not near(single, 2 * math.log(2)), (
        "The loss is twice too large. Does it add two means, where it should take one?"
    )
    assert not near(single, math.log(2 + 2 * math.e) / 2), (
        "The targets and the logits have changed places. Check the order of the arguments."
    )
    assert near(single, math.log(2)), (
        f"At D = 1/2 the loss is log 2, not {single:.3f}. Is the sigmoid applied exactly once? "
        "A library's loss may have to be told that it gets logits."
    )


def test_loss_prefers_right_answers(discriminator_loss):
    if not has_the_right_start(discriminator_loss):
        return
    right, wrong = (loss_of(discriminator_loss, [1, 0], [x, -x]) for x in (2, -2))
    assert not near(right, wrong), "Each logit must meet its own target. Do two shapes broadcast?"
    assert right < wrong, "Being wrong costs less than being right. Are two terms swapped?"
    on_expert, on_policy = (loss_of(discriminator_loss, [1, 0], x) for x in ([2, 0], [0, -2]))
    assert near(on_expert, on_policy), (
        "Both kinds of pair must count alike. Is the term for one of them missing?"
    )


def test_loss_takes_any_batch(discriminator_loss):
    usual = loss_of(discriminator_loss, [1, 0], [2, -2])
    try:
        odd = loss_of(discriminator_loss, [0, 1, 1], [-2, 2, 2])
    except KitError:
        odd = math.nan
    if near(usual, 0.127):  # or else another check has the better hint
        assert near(odd, usual), (
            "The loss must take any batch, also an odd or a shuffled one. Do not split it in two."
        )


def test_loss_keeps_growing_far_out(discriminator_loss):
    far, farther = (loss_of(discriminator_loss, [1, 0], [-x, x]) for x in (50, 100))
    assert math.isfinite(farther), "The loss overflows at logits of +-100. Is there a log of D?"
    if near(loss_of(discriminator_loss, [1, 0], [2, -2]), 0.127):
        assert farther > far + 1, (
            "The loss levels off. An epsilon or a clip does that, and costs points."
        )


def test_loss_has_a_gradient_in_compiled_code(discriminator_loss):
    def slope(logits):
        with tf.GradientTape() as tape:
            tape.watch(logits)
            loss = tf.convert_to_tensor(discriminator_loss(column(1, 0), logits))
        return tape.gradient(loss, logits, unconnected_gradients="zero")

    logits = column(-100, 1)
    slopes = in_compiled_code(slope, logits).numpy()
    assert np.isfinite(slopes).all(), (
        "The gradient is NaN at a logit of -100. Is there a log of 0, or an `exp`?"
    )
    assert slopes[1] != 0 or not has_the_right_start(discriminator_loss), (
        "No gradient reaches the logits. Is there a rounding or a comparison?"
    )


def test_reward_favours_the_expert(imitation_reward):
    low, middle, high = rewards_of(imitation_reward, -2, 0, 2)
    assert low < middle < high, "The policy is paid for being unlike the expert. Check each sign."


def test_reward_is_the_one_asked_for(imitation_reward):
    low, middle, high = rewards_of(imitation_reward, -2, 0, 2)
    assert not near(middle, -math.log(2)), "At D = 1/2 the reward is log 2. Check the sign."
    assert near(middle, math.log(2)), (
        f"At D = 1/2 the reward is log 2, not {middle[0]:.3f}. The argument is a logit, not D."
    )
    assert near(np.exp(-low) + np.exp(-high), 1), (
        "exp(-reward) is 1 - D, so its values at opposite logits add up to 1. Yours do not."
    )
    assert low < high, "This is -log D, and the reward is -log(1 - D)."


def test_reward_keeps_growing_far_out(imitation_reward):
    rewards = rewards_of(imitation_reward, -100, 50, 100)
    assert np.isfinite(rewards).all(), (
        "The reward overflows at +-100: 1 - D is 0, or `exp` too large."
    )
    is_rising = rewards[0] < rewards[1]  # or else another check has the better hint
    assert abs(rewards[2] - rewards[1]) > 1 or not is_rising, (
        "The reward levels off where D is near 1. An epsilon or a clip does that, and costs points."
    )
