"""Tests the exercises, the critic and the command of the `visual` lab."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import special, stats

from common.backend import compiled, keras, tf
from common.errors import KitError
from common.exercises import expect_shape
from common.labs import load_script
from common.learning.interfaces import Experience
from common.settings import parse_options, validate_config
from labs.visual.codes import LatentCodeWrapper
from labs.visual.episodes import generate_demonstrations, load_image_demonstrations
from labs.visual.layers import expect_layer
from labs.visual.rooms import IMAGE_SHAPE

lab = load_script("visual")
NUMBERS = st.integers(-64, 64).map(lambda number: number / 8)


@given(arrays(np.float32, (2, 2, 3, 2), elements=NUMBERS), st.integers(0, 3), st.integers(0, 4))
def test_soft_argmax_is_translation_equivariant(patch, row_offset, column_offset):
    def compute_keypoints(top, left):
        padding = [(0, 0), (top, 3 - top), (left, 4 - left), (0, 0)]
        return lab.spatial_soft_argmax(tf.constant(np.pad(patch, padding, constant_values=-99)))

    shift = compute_keypoints(row_offset, column_offset) - compute_keypoints(0, 0)
    expected_shift = np.broadcast_to([column_offset / 3, row_offset / 2], (2, 2, 2))
    np.testing.assert_allclose(shift, expected_shift, atol=1e-5)


@given(arrays(np.float32, (2, 6), elements=NUMBERS), NUMBERS)
def test_lipschitz_critic_lower_bounds_wasserstein_distance(samples, offset):
    expert_samples, policy_samples = samples
    expert_scores, policy_scores = tf.sin(samples) + offset
    gradients = tf.cos(expert_samples)[:, None]
    estimate = -float(lab.critic_loss(expert_scores, policy_scores, gradients, 10.0))
    assert estimate <= stats.wasserstein_distance(expert_samples, policy_samples) + 1e-5
    expected = np.mean(np.sin(expert_samples) - np.sin(policy_samples))
    assert estimate == pytest.approx(expected, abs=1e-5)


@given(arrays(np.float32, 5, elements=NUMBERS), NUMBERS)
def test_critic_reward_is_negative_and_offset_invariant(scores, offset):
    rewards = lab.critic_reward(tf.constant(scores + offset), tf.constant(offset))
    np.testing.assert_allclose(rewards, special.log_expit(scores), atol=1e-5)
    assert np.max(rewards) < 0


@given(arrays(np.float32, (2, 4, 3), elements=NUMBERS))
def test_information_reward_lower_bounds_mutual_information(logit_tables):
    """Each of `logit_tables` has a row for each of 4 state-action pairs, and 3 latent code columns.

    The softmax of the first table is the true joint distribution of pairs and codes.
    """
    true_logits, arbitrary_logits = logit_tables
    joint = special.softmax(true_logits.astype(float))
    independent_joint = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    mutual_information = stats.entropy(joint.ravel(), independent_joint.ravel())

    def compute_lower_bound(logits):
        repeated_logits = tf.constant(np.repeat(np.float32(logits), 3, axis=0))
        codes = tf.constant(np.tile(np.eye(3), (4, 1)), tf.float32)
        rewards = lab.information_reward(repeated_logits, codes)
        return joint.ravel() @ rewards.numpy() + stats.entropy(joint.sum(axis=0))

    assert compute_lower_bound(arbitrary_logits) <= mutual_information + 1e-4
    assert compute_lower_bound(true_logits) == pytest.approx(mutual_information, abs=1e-4)


@pytest.fixture(scope="module")
def expert_pairs():
    return generate_demonstrations("Rooms", seed=0).pairs


def test_encoder_is_trained_by_trpo_and_critic_but_not_value_loss(expert_pairs):
    config = lab.Config(num_envs=4, clip=0.01)
    rng = np.random.default_rng(0)
    env = LatentCodeWrapper(lab.create_training_env(config, rng), code_count=1)
    agent, encoder = lab.build_agent(env, config, rng)
    critic = lab.Critic(encoder, config, rng)
    trpo = lab.run_gail.create_policy_learner(agent, config, rng)
    observations = np.tile(env.observe(), (4, 1, 1))
    actions = rng.standard_normal((4, 4, 2), np.float32)
    returns = rng.standard_normal((4, 4), np.float32)
    experience = Experience.from_rollout_arrays(observations, actions, returns, returns)

    def is_encoder_changed_by(run_update):
        original_kernel = encoder.get_weights()[0]
        run_update()
        return not np.array_equal(original_kernel, encoder.get_weights()[0])

    assert not is_encoder_changed_by(lambda: trpo.critic_learner.update(experience, 1, 1))
    assert is_encoder_changed_by(lambda: trpo.update(experience, 1, 1))
    flagged_expert_pairs = np.pad(expert_pairs, [(0, 0), (0, 1)])
    flagged_policy_pairs = np.dstack([observations, actions, np.zeros_like(returns)])
    assert is_encoder_changed_by(
        lambda: critic.update(flagged_expert_pairs, flagged_policy_pairs, progress_remaining=1)
    )
    max_weight = max(abs(weight).max() for weight in critic.score_network.get_weights())
    assert max_weight == np.float32(0.01)


def test_expect_layer_names_exercise_that_uses_static_batch_size():
    def reshape_rows(rows):
        return keras.ops.reshape(rows, (rows.shape[0], 2, 2))

    with pytest.raises(KitError, match=r"reshape_rows.*-1"):
        expect_layer(reshape_rows, keras.Input((4,)), (2, 2))


def test_expect_shape_accepts_dynamic_shape_in_compiled_code():
    def select_positive_entries(rows):
        return expect_shape(rows[rows > 0], (2,), "select_positive_entries")

    assert compiled(select_positive_entries)(tf.eye(2)).numpy().tolist() == [1, 1]


def test_help_shows_defaults_of_selected_environment(capsys):
    with pytest.raises(SystemExit):
        parse_options(lab.Config, ["--env", "Circles", "--help"])
    assert "50000" in capsys.readouterr().out


@pytest.mark.slow
def test_circles_command_saves_policy_for_images_and_codes(run_command, tmp_path):
    options = "--env Circles --steps 256 --eval-episodes 6 --out run"
    assert "The posterior classifies" in run_command(lab.main, lab.Config, options).out
    assert (tmp_path / "run/paths.png").exists()
    policy = keras.saving.load_model(tmp_path / "run/policy.keras")
    actions = policy([np.full((3, *IMAGE_SHAPE), 255, np.uint8), np.eye(3)])
    assert len(np.unique(actions, axis=0)) == 3


def test_load_image_demonstrations_rejects_normalised_pixels(tmp_path, expert_pairs):
    path = tmp_path / "rooms.npy"
    pairs = expert_pairs[:20].copy()
    np.save(path, pairs)
    np.testing.assert_array_equal(load_image_demonstrations(path, "Rooms").pairs, pairs)
    pairs[:, :-2] /= 255
    np.save(path, pairs)
    with pytest.raises(KitError, match="0 to 255"):
        load_image_demonstrations(path, "Rooms")


@pytest.mark.parametrize(
    ("name", "value"), [("env", "Ant"), ("codes", 9), ("clip", 0), ("channels", 0)]
)
def test_config_rejects_invalid_setting(name, value):
    with pytest.raises(KitError, match=name):
        validate_config(lab.Config(**{name: value}))
