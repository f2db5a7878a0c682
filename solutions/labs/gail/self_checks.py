"""Self-checks for the `gail` lab's exercises. The grader runs more tests, on other inputs."""

import math

import numpy as np

from checks.tools import call_compiled
from common.backend import keras, tf
from common.errors import KitError
from common.exercises import compute_gradients, expect_pair, expect_shape


def to_column(*values):
    return tf.reshape(tf.constant(values, tf.float32), (-1, 1))


def is_close(actual, expected):
    return np.allclose(actual, expected, rtol=1e-3, atol=1e-3)


def compute_targets(function, batch_size):
    targets = expect_pair(function(batch_size), [(batch_size, 1)] * 2, "discriminator_targets")
    return [tensor.numpy() for tensor in targets]


def compute_loss(function, targets, logits):
    loss = function(to_column(*targets), to_column(*logits))
    return float(expect_shape(loss, (), "discriminator_loss"))


def compute_rewards(function, *logits):
    return expect_shape(function(to_column(*logits)), (len(logits), 1), "imitation_reward").numpy()


def test_targets_match_batch_size(discriminator_targets):
    for batch_size in (1, 5, 128):
        compute_targets(discriminator_targets, batch_size)


def test_targets_are_binary_and_distinct(discriminator_targets):
    expert, policy = compute_targets(discriminator_targets, batch_size=5)
    assert np.ptp(expert) == np.ptp(policy) == 0, "All pairs of one class need the same target."
    assert np.all(expert != policy), "With equal targets, D cannot separate the two classes."
    assert is_close(expert * (1 - expert) + policy * (1 - policy), 0), (
        "A target is a probability, and we know for certain where each pair came from."
    )


def test_targets_follow_label_convention(discriminator_targets):
    expert, policy = compute_targets(discriminator_targets, batch_size=5)
    assert np.all(expert >= policy), (
        "The targets are swapped. Read again what D is the probability of."
    )


def has_correct_loss_at_zero(function):
    """Return whether the loss `function` gives log 2 at logits of 0.

    Other checks require this, because their failure messages would otherwise be misleading.
    """
    return is_close(compute_loss(function, [1, 0], [0, 0]), math.log(2))


def test_loss_is_log_2_at_zero_logits(discriminator_loss):
    loss = compute_loss(discriminator_loss, [1, 0], [0, 0])
    assert loss > 0, "A cross-entropy is positive. Check the sign."
    assert is_close(compute_loss(discriminator_loss, [1, 1, 1, 0, 0, 0], [0] * 6), loss), (
        "The loss changes with the batch size. Is it a sum where it should be a mean?"
    )
    assert not is_close(loss, 2 * math.log(2)), (
        "The loss is twice too large. Does it add two means, where it should take one?"
    )
    assert not is_close(loss, math.log(2 + 2 * math.e) / 2), (
        "The targets and the logits have changed places. Check the order of the arguments."
    )
    assert is_close(loss, math.log(2)), (
        f"At D = 1/2 the loss is log 2, not {loss:.3f}. Is the sigmoid applied exactly once? "
        "A library's loss may have to be told that it gets logits."
    )


def test_loss_is_lower_for_correct_predictions(discriminator_loss):
    if not has_correct_loss_at_zero(discriminator_loss):
        return
    correct_loss = compute_loss(discriminator_loss, [1, 0], [2, -2])
    incorrect_loss = compute_loss(discriminator_loss, [1, 0], [-2, 2])
    assert not is_close(correct_loss, incorrect_loss), (
        "Each logit must be compared with its own target. Do two shapes broadcast?"
    )
    assert correct_loss < incorrect_loss, (
        "Wrong predictions have a lower loss than correct ones. Are two terms swapped?"
    )
    expert_correct_loss = compute_loss(discriminator_loss, [1, 0], [2, 0])
    policy_correct_loss = compute_loss(discriminator_loss, [1, 0], [0, -2])
    assert is_close(expert_correct_loss, policy_correct_loss), (
        "Expert and policy pairs must count equally. Is the term for one of them missing?"
    )


def test_loss_accepts_odd_shuffled_batch(discriminator_loss):
    balanced_loss = compute_loss(discriminator_loss, [1, 0], [2, -2])
    try:
        odd_batch_loss = compute_loss(discriminator_loss, [0, 1, 1], [-2, 2, 2])
    except KitError:
        odd_batch_loss = math.nan
    if is_close(balanced_loss, 0.127):  # Otherwise another check gives a better hint.
        assert is_close(odd_batch_loss, balanced_loss), (
            "The loss must take any batch, also an odd or a shuffled one. Do not split it in two."
        )


def test_loss_does_not_saturate_at_extreme_logits(discriminator_loss):
    loss_at_50 = compute_loss(discriminator_loss, [1, 0], [-50, 50])
    loss_at_100 = compute_loss(discriminator_loss, [1, 0], [-100, 100])
    assert math.isfinite(loss_at_100), "The loss overflows at logits of +-100. Is there a log of D?"
    if is_close(compute_loss(discriminator_loss, [1, 0], [2, -2]), 0.127):
        assert loss_at_100 > loss_at_50 + 1, (
            "The loss levels off. An epsilon or a clip does that, and costs points."
        )


def test_loss_has_gradient_when_compiled(discriminator_loss):
    def compute_gradient(logits):
        with tf.GradientTape() as tape:
            tape.watch(logits)
            loss = tf.convert_to_tensor(discriminator_loss(to_column(1, 0), logits))
        return tape.gradient(loss, logits, unconnected_gradients="zero")

    gradient = call_compiled(compute_gradient, to_column(-100, 1)).numpy()
    assert np.isfinite(gradient).all(), (
        "The gradient is NaN at a logit of -100. Is there a log of 0, or an `exp`?"
    )
    assert gradient[1] != 0 or not has_correct_loss_at_zero(discriminator_loss), (
        "No gradient reaches the logits. Is there a rounding or a comparison?"
    )


def test_reward_increases_with_logit(imitation_reward):
    low, middle, high = compute_rewards(imitation_reward, -2, 0, 2)
    assert not is_close(low, high), (
        "The reward is the same at logits of -2 and 2. It must rise with D."
    )
    assert low < middle < high, (
        "The policy is rewarded for being unlike the expert. Check each sign."
    )


def test_reward_matches_formula(imitation_reward):
    low, middle, high = compute_rewards(imitation_reward, -2, 0, 2)
    assert not is_close(middle, -math.log(2)), "At D = 1/2 the reward is log 2. Check the sign."
    assert is_close(middle, math.log(2)), (
        f"At D = 1/2 the reward is log 2, not {middle[0]:.3f}. The argument is a logit, not D."
    )
    assert is_close(np.exp(-low) + np.exp(-high), 1), (
        "exp(-reward) is 1 - D, so its values at opposite logits add up to 1. Yours do not."
    )
    assert low < high, "This is -log D, and the reward is -log(1 - D)."


def test_reward_does_not_saturate_at_extreme_logits(imitation_reward):
    rewards = compute_rewards(imitation_reward, -100, 50, 100)
    assert np.isfinite(rewards).all(), (
        "The reward overflows at +-100: 1 - D is 0, or `exp` too large."
    )
    if rewards[0] < rewards[1]:  # Otherwise another check gives a better hint.
        assert abs(rewards[2] - rewards[1]) > 1, (
            "The reward levels off where D is near 1. An epsilon or a clip does that, and costs "
            "points."
        )


def build_linear_network(*weights):
    """Return a network whose logit is the dot product of a pair with `weights`."""
    layers = [keras.Input((len(weights),)), keras.layers.Dense(1, use_bias=False)]
    network = keras.Sequential(layers)
    network.set_weights([to_column(*weights)])
    return network


def run_discriminator_step(function, is_compiled=False):
    """Call the exercise `function` once, and return (loss, logits, updated weight, arguments).

    `arguments` holds the input of each loss term, keyed by "error" and "penalty". The only weight
    is w = 1.5 and the input is 2, so the logit is 2w, the error 4w^2 and the penalty 10w.
    """
    network = build_linear_network(1.5)
    optimizer = keras.optimizers.SGD(0.01)
    optimizer.build(network.weights)
    arguments = {}

    def compute_error(logits):
        arguments.setdefault("error", logits)
        return tf.reduce_sum(logits * logits)

    def compute_linear_penalty(pairs):
        arguments.setdefault("penalty", pairs)
        return 5 * tf.reduce_sum(network(pairs))

    def take_step(pairs):
        return function(network, optimizer, pairs, compute_error, compute_linear_penalty)

    result = call_compiled(take_step, to_column(2)) if is_compiled else take_step(to_column(2))
    loss, logits = expect_pair(result, [(), (1, 1)], "discriminator_step")
    return loss, logits, network.get_weights()[0].item(), arguments


def assert_loss_terms(function):
    """Assert that `function` passes the correct input to both loss terms and subtracts neither.

    Return the loss, the logits and the updated weight.
    """
    loss, logits, weight, arguments = run_discriminator_step(function)
    assert "error" in arguments, "The loss lacks `error`."
    assert "penalty" in arguments, "The loss lacks `penalty`."
    error_input = arguments["error"]
    penalty_input = arguments["penalty"]
    assert not is_close(error_input, tf.sigmoid(3.0)), "`error` is given D. It takes the logits."
    assert is_close(error_input, 3), "`error` must be given the network's logits for the pairs."
    assert not is_close(penalty_input, 3), "`penalty` is given the logits. It takes the pairs."
    assert is_close(penalty_input, 2), "`penalty` must be given the pairs."
    assert not is_close(weight, 1.48), "The penalty is subtracted. The loss is a sum of two terms."
    assert not is_close(weight, 1.52), "The error is subtracted. The loss is a sum of two terms."
    return loss, logits, weight


def test_step_descends_both_loss_terms(discriminator_step):
    _, _, weight = assert_loss_terms(discriminator_step)
    assert weight != 1.5, "The weights do not change. Are the gradients applied?"
    assert weight < 1.5, "The loss rises. Check the sign of what the optimiser is given."
    assert not is_close(weight, 1.38), (
        "Only the error has an effect. Does the tape record the penalty?"
    )
    assert not is_close(weight, 1.40), (
        "Only the penalty has an effect. Does the tape record the logits?"
    )
    assert is_close(weight, 1.28), (
        "The new weights are not those after one step of the given optimiser on the whole loss."
    )


def test_step_returns_values_before_update(discriminator_step):
    loss, logits, _ = assert_loss_terms(discriminator_step)
    assert is_close(loss, 24), "Return the sum of both terms, as it was before the step."
    assert is_close(logits, 3), "Return the logits themselves, as they were before the step."


def test_step_compiles(discriminator_step):
    run_discriminator_step(discriminator_step, is_compiled=True)


def compute_penalty(function, network, input_std):
    penalty = function(network, tf.ones((5, 2)), tf.constant(input_std, tf.float32))
    return expect_shape(penalty, (), "gradient_penalty")


def test_penalty_is_squared_norm_for_linear_network(gradient_penalty):
    network = build_linear_network(3, 4)
    penalty = float(compute_penalty(gradient_penalty, network, input_std=(1, 1)))
    assert is_close(penalty, 25), f"The gradient (3, 4) has the squared norm 25, not {penalty:.3g}."
    assert is_close(compute_penalty(gradient_penalty, network, input_std=(2, 1)), 52), (
        "If an input's standard deviation is 2, its gradient counts double, before the square."
    )


def test_penalty_has_gradient_when_compiled(gradient_penalty):
    network = build_linear_network(3, 4)

    def compute_weight_gradients():
        with tf.GradientTape() as tape:
            penalty = compute_penalty(gradient_penalty, network, input_std=(1, 1))
        return compute_gradients(tape, penalty, network.weights)

    gradients = call_compiled(compute_weight_gradients)
    assert np.any(gradients), "No gradient of the penalty reaches the weights."


def compute_advantages(function, terminated=(0, 0), done=(0, 0)):
    """Return the advantages that `function` computes for a rollout of two steps.

    Gamma and lambda are 1/2. If no episode ends, the TD errors of the steps are 4 and 8.
    """
    rewards = (1, 6)
    values = (1, 2)
    next_values = (8, 8)
    sequences = (rewards, values, next_values, terminated, done)
    arrays = [np.float32(sequence)[:, None] for sequence in sequences]
    return expect_shape(function(*arrays, 0.5, 0.5), (2, 1), "gae").numpy().ravel()


def test_gae_accumulates_td_errors_within_episode(gae):
    first, last = compute_advantages(gae)
    assert is_close(last, 8), (
        "The rollout's last advantage is just its TD error. Check that formula."
    )
    assert is_close(first, 6), "A step also adds the next advantage, times both gamma and lambda."


def test_gae_distinguishes_truncation_from_termination(gae):
    if not is_close(compute_advantages(gae), [6, 8]):
        return  # Another check gives a better hint.
    truncated, _ = compute_advantages(gae, terminated=(0, 0), done=(1, 0))
    terminated, _ = compute_advantages(gae, terminated=(1, 0), done=(1, 0))
    assert is_close(truncated, 4), "A truncated step bootstraps, but adds nothing from later steps."
    assert is_close(terminated, 0), "After termination there is no next value to bootstrap from."


def compute_objective(function, ratio, advantage):
    objective = function(tf.fill((3,), ratio), tf.fill((3,), advantage), 0.25)
    return expect_shape(objective, (), "clipped_objective")


def test_objective_is_mean_advantage_at_ratio_1(clipped_objective):
    assert is_close(compute_objective(clipped_objective, ratio=1.0, advantage=2.0), 2), (
        "With all ratios at 1, the objective is the mean advantage. Check the sign and the mean."
    )


def test_objective_clips_gains_but_not_losses(clipped_objective):
    if not is_close(compute_objective(clipped_objective, ratio=1.0, advantage=2.0), 2):
        return  # Another check gives a better hint.
    assert is_close(compute_objective(clipped_objective, ratio=2.0, advantage=2.0), 2.5), (
        "A good action earns no more once its ratio passes 1 + clip_range."
    )
    assert is_close(compute_objective(clipped_objective, ratio=2.0, advantage=-2.0), -4), (
        "A bad action that became more likely must count in full, however large its ratio."
    )


def test_objective_has_gradient_when_compiled(clipped_objective):
    def compute_gradient(ratio):
        with tf.GradientTape() as tape:
            tape.watch(ratio)
            objective = compute_objective(clipped_objective, ratio, advantage=2.0)
        return tape.gradient(objective, ratio, unconnected_gradients="zero")

    assert call_compiled(compute_gradient, tf.constant(1.0)) != 0, "No gradient reaches the ratios."
