"""Self-checks for the `init` lab's exercises. The grader runs more tests, on other inputs."""

import numpy as np

from checks.tools import call_compiled
from common.backend import tf
from common.environments.locomotion import make_robot
from common.exercises import expect_shape
from common.learning.networks import Statistics
from labs.init.handover import Policy, expect_policy_and_steps


def compute_cloning_loss(function, expert_actions, policy_actions):
    expert_actions = tf.constant(expert_actions, tf.float32)
    policy_actions = tf.constant(policy_actions, tf.float32)
    return float(expect_shape(function(expert_actions, policy_actions), (), "cloning_loss"))


def compute_rewards(function, observations, exercise_name):
    observations = np.array(observations, np.float32)
    return expect_shape(function(observations), observations.shape[:-1], exercise_name).numpy()


def test_cloning_loss_is_mean_squared_distance(cloning_loss):
    assert compute_cloning_loss(cloning_loss, [[1, 2]], [[1, 2]]) == 0, (
        "The loss must be 0 for equal actions."
    )
    loss = compute_cloning_loss(cloning_loss, [[1, 2]], [[4, -2]])
    assert np.isclose(loss, 25), (
        f"Two actions 5 apart cost 25, not {loss:g}. Is each axis treated as the docstring says?"
    )
    assert np.isclose(compute_cloning_loss(cloning_loss, [[1, 2]] * 3, [[4, -2]] * 3), loss), (
        "The loss changes with the batch size. Which axis should be averaged?"
    )


def test_cloning_loss_has_gradient_when_compiled(cloning_loss):
    def compute_gradient(policy_actions):
        with tf.GradientTape() as tape:
            tape.watch(policy_actions)
            loss = tf.convert_to_tensor(cloning_loss(tf.zeros((2, 3)), policy_actions))
        return tape.gradient(loss, policy_actions, unconnected_gradients="zero")

    gradient = call_compiled(compute_gradient, tf.ones((2, 3))).numpy()
    assert np.all(gradient > 0), "Descending this gradient does not lead to the expert's action."


def test_height_reward_ranges_from_0_to_1(height_reward):
    observations = [[[-1, 0, 0], [0, 1, 5], [0, -1, -5], [1, 0, 0]]]
    hanging, left, right, upright = compute_rewards(height_reward, observations, "height_reward")[0]
    assert hanging < upright, "Upright must earn more. An observation is (cos, sin, velocity)."
    assert np.allclose([hanging, upright], [0, 1], atol=1e-5), "The reward must run from 0 to 1."
    assert np.allclose([left, right], 0.5), "A horizontal rod is half way up, whatever its speed."


def test_height_reward_accepts_any_leading_axes(height_reward):
    for shape in [(3,), (5, 3), (2, 4, 5, 3)]:
        compute_rewards(height_reward, np.broadcast_to([0.6, 0.8, 1], shape), "height_reward")


def test_speed_reward_is_one_signed_entry(speed_reward):
    unit_vectors = np.eye(27)[None]
    forward = compute_rewards(speed_reward, 2 * unit_vectors, "speed_reward")
    backward = compute_rewards(speed_reward, -2 * unit_vectors, "speed_reward")
    assert np.count_nonzero(forward) == 1, "Exactly one of the 27 values should matter."
    assert np.allclose([forward.sum(), backward.sum()], [2, -2]), (
        "The reward is the velocity itself, with its sign."
    )


def test_speed_reward_matches_simulated_velocity(speed_reward):
    """The simulated Ant is airborne, with a preset forward velocity and zero actions."""
    ant = make_robot("Ant").unwrapped
    ant.reset(seed=0)
    ant.data.joint("root").qvel[:3] = (3, -1, 0)
    observation, *_, info = ant.step(np.zeros(8))
    reward = compute_rewards(speed_reward, [[observation]], "speed_reward").item()
    assert np.isclose(reward, info["x_velocity"], atol=0.3), (
        f"This Ant moves forward at {info['x_velocity']:.1f}, not {reward:.1f}. Indices start at 0."
    )


def test_speed_reward_accepts_any_leading_axes(speed_reward):
    for shape in [(27,), (5, 27), (2, 4, 5, 27)]:
        compute_rewards(speed_reward, np.ones(shape), "speed_reward")


def run_letter_stages(function, letters):
    """Call `function` with one fake stage per letter, and return (joined weights, total steps).

    Each stage appends its letter to the policy's `weights` and reports 10 environment steps.
    """
    calls = []

    def create_stage(letter):
        def append_letter(policy):
            assert isinstance(policy, Policy), (
                "A stage returns two values, but takes only a policy."
            )
            calls.append(letter)
            return policy._replace(weights=[*policy.weights, letter]), 10

        return append_letter

    stages = [create_stage(letter) for letter in letters]
    result = function(Policy(Statistics.neutral(1), []), stages)
    policy, steps = expect_policy_and_steps(result, "run_stages")
    assert len(calls) <= len(letters), "A stage is called twice, which would double the training."
    return "".join(policy.weights), steps


def test_run_stages_chains_policies_and_sums_steps(run_stages):
    word, steps = run_letter_stages(run_stages, "ant")
    assert word == "ant", f"Stages that add a, n and t to the policy gave '{word}', not 'ant'."
    assert steps == 30, f"Three stages of 10 steps take 30 steps, not {steps}."


def test_run_stages_returns_input_for_empty_list(run_stages):
    assert run_letter_stages(run_stages, "") == ("", 0), (
        "With no stages, return the policy unchanged and 0 steps."
    )
