"""Tests the navigation environments of the `visual` lab, their experts and their metrics."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st

from common.backend import tf
from labs.visual import rooms
from labs.visual.codes import LatentCodeWrapper, compute_clustering_accuracy
from labs.visual.episodes import (
    compute_policy_mode_accuracy,
    compute_posterior_accuracy,
    compute_success_mask,
    create_expert_policy,
    create_state_evaluator,
    generate_demonstrations,
    sample_demonstration_starts,
)
from labs.visual.study.evaluator import RoomEvaluator, create_overshoot_states

ROOMS_ID = "labs.visual.room_gym:gailkit/Rooms-v0"
COORDINATES = st.floats(0.5, 9.5)
DISPLACEMENTS = st.floats(-3, 3)


@pytest.mark.filterwarnings("error::UserWarning")
def test_room_env_passes_gymnasium_checker():
    check_env(gymnasium.make(ROOMS_ID, render_mode="rgb_array").unwrapped)


def test_room_env_matches_vectorised_env():
    gym_env = gymnasium.make(ROOMS_ID)
    vector_env = rooms.Rooms(num_envs=1, seed=0)
    image, _ = gym_env.reset(seed=3)
    vector_env.reset_to_states(gym_env.unwrapped.state[None])
    assert np.array_equal(image.ravel(), vector_env.observe()[0])
    for _ in range(14):
        actions = vector_env.compute_expert_actions(vector_env.states)
        image, reward, terminated, *_ = gym_env.step(actions[0])
        result = vector_env.step(actions)
        assert np.array_equal(image.ravel(), result.next_observations[0])
        assert reward == result.true_rewards[0]
        assert terminated == result.terminated[0]
        if terminated:
            return
    pytest.fail("The expert did not reach the goal within 14 steps.")


@given(COORDINATES, COORDINATES, st.integers(0, 9))
def test_render_images_draws_disc_and_goal_at_their_positions(x, y, goal_column):
    goal = [goal_column + 0.5, 0.5 if y > 5 else 9.5]
    (image,) = rooms.render_images(tf.constant([[x, y, *goal]])).numpy()
    pixel_positions = (np.indices((40, 40))[::-1] + 0.5) / 4
    is_goal = (image == rooms.YELLOW).all(axis=2)
    disc_weights = (255 - image[..., 1]) * ~is_goal
    disc_centroid = (pixel_positions * disc_weights).sum(axis=(1, 2)) / disc_weights.sum()
    assert disc_centroid == pytest.approx([x, y], abs=0.02)
    assert is_goal.sum() == 16
    assert pixel_positions[:, is_goal].mean(axis=1).tolist() == goal


@given(COORDINATES, COORDINATES, DISPLACEMENTS, DISPLACEMENTS)
def test_apply_actions_moves_at_most_one_tile_within_walls(x, y, dx, dy):
    states = tf.constant([[x, y, 2.5, 3.5]])
    (next_state,) = rooms.apply_actions(states, tf.constant([[dx, dy]])).numpy()
    position = next_state[:2]
    assert np.hypot(*(position - [x, y])) <= min(1, np.hypot(dx, dy)) + 1e-5
    assert 0.5 <= position.min() <= position.max() <= 9.5
    assert next_state[2:].tolist() == [2.5, 3.5]


def collect_goal_classes(*state_arrays):
    """Return the set of goal positions in `state_arrays`, up to reflection and rotation."""
    goals = np.vstack([np.reshape(states, (-1, 4))[:, 2:] for states in state_arrays])
    return {tuple(sorted(abs(goal - 5))) for goal in goals}


def test_evaluation_goals_are_disjoint_from_training_goals_under_symmetry():
    training_goals = collect_goal_classes(
        rooms.Rooms(num_envs=4, seed=0, is_training=True).initial_states,
        sample_demonstration_starts("Rooms", seed=0),
    )
    evaluator = RoomEvaluator(lambda env: create_expert_policy(env, seed=0), seed=0)
    evaluation_goals = collect_goal_classes(
        rooms.Rooms(num_envs=4, seed=0).initial_states, evaluator.rooms, evaluator.overshoot_states
    )
    assert len(training_goals) == 12
    assert len(evaluation_goals) == 3
    assert training_goals.isdisjoint(evaluation_goals)


def test_overshoot_states_lie_past_goal_and_within_walls():
    states = create_overshoot_states(np.array([[1.5, 2.5, 4.5, 2.5], [4.5, 2.5, 0.5, 2.5]]))
    assert states.tolist() == [[6, 2.5, 4.5, 2.5]]


def test_demonstrations_hold_one_episode_in_each_of_100_rooms():
    demonstrations = generate_demonstrations("Rooms", seed=0)
    assert len(demonstrations.pairs) == round(-100 * demonstrations.mean_return)
    assert 5 < -demonstrations.mean_return < 6.5
    initial_states = tf.constant(sample_demonstration_starts("Rooms", seed=0))
    initial_images = {row.tobytes() for row in rooms.render_observations(initial_states).numpy()}
    demonstrated_images = {row.tobytes() for row in demonstrations.observations}
    assert len(initial_images & demonstrated_images) == 100


def test_success_mask_excludes_truncated_episode():
    env = rooms.Rooms(num_envs=2, seed=0, horizon=3)
    env.reset_to_states(np.float32([[[1.5, 1.5, 4.5, 1.5]], [[1.5, 1.5, 5.5, 1.5]]]))
    evaluator = create_state_evaluator(env, lambda _: env.compute_expert_actions(env.states))
    episodes = evaluator.evaluate(seed=None)
    assert episodes.lengths.tolist() == [3, 3]
    assert compute_success_mask(episodes).tolist() == [True, False]


def test_latent_code_changes_only_between_episodes():
    env = LatentCodeWrapper(rooms.Circles(num_envs=2, seed=0, horizon=2), code_count=3)
    codes = []
    for _ in range(3):
        codes.append(env.observe()[:, -3:].numpy())
        assert np.array_equal(env.step(tf.zeros((2, 2))).next_observations[:, -3:], codes[-1])
    assert np.argmax(codes, axis=2).tolist() == [[0, 1], [0, 1], [1, 2]]


@given(st.permutations(range(3)))
def test_clustering_accuracy_allows_permuted_but_not_shared_codes(code_by_mode):
    modes = np.arange(30) % 3
    assert compute_clustering_accuracy(np.take(code_by_mode, modes), modes) == 1
    shared_codes = np.take(code_by_mode, modes.clip(0, 1))
    assert compute_clustering_accuracy(shared_codes, modes) == pytest.approx(2 / 3)
    assert compute_clustering_accuracy(modes, np.full(30, -1)) == 0


@pytest.mark.parametrize(
    ("speed", "code_count", "expected_accuracy"), [(1, 3, 1), (1, 1, 1 / 9), (0.5, 3, 0)]
)
def test_policy_mode_accuracy_counts_only_complete_laps(speed, code_count, expected_accuracy):
    env = rooms.Circles(num_envs=6, seed=0)

    def compute_actions(_):
        return speed * env.compute_expert_actions(env.states)

    laps = create_state_evaluator(env, compute_actions, code_count).evaluate(seed=0)
    assert compute_policy_mode_accuracy(laps, code_count) == pytest.approx(expected_accuracy)


def test_posterior_accuracy_ranges_from_chance_to_1():
    def classify_by_speed(pairs):
        speeds = np.linalg.norm(pairs[:, -3:-1], axis=1, keepdims=True)
        return -abs(speeds - 2 * np.pi * rooms.CIRCLE_RADII[::-1] / rooms.LAP_STEPS)

    assert compute_posterior_accuracy(classify_by_speed) == 1
    chance_accuracy = compute_posterior_accuracy(lambda pairs: np.zeros((len(pairs), 3)))
    assert chance_accuracy == pytest.approx(1 / 3)
