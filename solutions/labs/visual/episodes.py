"""Records expert and policy episodes in the navigation environments, and computes their metrics.

These episodes store states instead of observations, since an image can be rendered from its state.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from common.arrays import Array
from common.backend import tf
from common.demonstrations import Demonstrations, EpisodeEnds, load_demonstrations
from common.errors import KitError
from common.learning.evaluation import RECORDING_SEED, SELECTION_SEED, Episodes, Evaluator, Policy

from .codes import LatentCodeWrapper, compute_clustering_accuracy
from .rooms import (
    CIRCLE_CENTRES,
    CIRCLE_RADII,
    ENV_CLASSES,
    IMAGE_SIZE,
    MODE_COUNT,
    Circles,
    NavigationEnv,
    apply_actions,
    decode_states,
    is_on_goal,
    render_observations,
)

DEMONSTRATION_COUNT = 100
HELD_OUT_LAP_COUNT = 201
LAP_TOLERANCE = 0.5
"""The mean distance, in tiles, below which a lap matches a circle.

Both the mean lap-to-circle distance and the mean circle-to-lap distance must be below this value.
"""


def create_state_evaluator(
    environment: NavigationEnv, policy: Policy, code_count: int = 1
) -> Evaluator:
    """Return an evaluator whose episodes store the environment's states as observations."""
    wrapped_env = LatentCodeWrapper(environment, code_count)
    return Evaluator(policy, wrapped_env, record_fn=environment.states.read_value, chunk_steps=10)


def create_expert_policy(environment: NavigationEnv, seed: int) -> Policy:
    """Return a policy that adds Gaussian noise to `environment.compute_expert_actions`.

    The policy ignores its observations and reads the true state from `environment`.
    """
    rng = tf.random.Generator.from_seed(seed)

    def sample_actions(_: tf.Tensor) -> tf.Tensor:
        noise = environment.expert_noise_std * rng.normal((environment.num_envs, 2))
        ideal_actions = environment.compute_expert_actions(environment.states)
        return tf.clip_by_value(ideal_actions + noise, -1, 1)

    return sample_actions


def sample_demonstration_starts(env_name: str, seed: int) -> Array:
    """Return the initial states of the demonstrations, (100, 4), which differ for each `seed`."""
    env = ENV_CLASSES[env_name](num_envs=1, seed=seed, is_training=True)
    rng = np.random.default_rng([RECORDING_SEED, seed])
    return env.sample_initial_states(rng)[:DEMONSTRATION_COUNT]


def _render_pairs(episodes: Episodes) -> Array:
    """Return one row for each step: the flattened image, followed by the action."""
    states, actions = np.split(episodes.pairs, [4], axis=1)
    return np.hstack([render_observations(tf.constant(states)), actions])


def generate_demonstrations(env_name: str, seed: int) -> Demonstrations:
    """Record one expert episode from each state of `sample_demonstration_starts`."""
    env = ENV_CLASSES[env_name](DEMONSTRATION_COUNT, seed)
    env.reset_to_states(sample_demonstration_starts(env_name, seed)[:, None])
    episodes = create_state_evaluator(env, create_expert_policy(env, seed)).evaluate(seed=None)
    pairs = _render_pairs(episodes)
    mean_return = float(episodes.returns.mean())
    summary = (
        f"{DEMONSTRATION_COUNT} demonstrations: {len(pairs):,} steps, "
        f"mean return {mean_return:.1f}."
    )
    return Demonstrations(
        pairs=pairs,
        observation_size=IMAGE_SIZE,
        mean_return=mean_return,
        notes=(summary,),
        ends=EpisodeEnds.from_episodes(episodes.lengths, episodes.terminations),
    )


def load_image_demonstrations(path: Path, env_name: str) -> Demonstrations:
    """Load the image demonstrations for the environment `env_name` from `path`.

    If the file has no episode-end flags, each step that reaches the goal is marked as terminal.
    """
    env = ENV_CLASSES[env_name](num_envs=1, seed=0)
    demonstrations = load_demonstrations(path, env_name, env)
    if demonstrations.observations.max() <= 1:
        raise KitError(f"No pixel in {path} is above 1. Pixel values must range from 0 to 255.")
    terminated = np.zeros(len(demonstrations.pairs), bool)
    if env_name == "Rooms":
        states = decode_states(demonstrations.observations)
        terminated = np.asarray(is_on_goal(apply_actions(states, demonstrations.actions)))
    return replace(demonstrations, ends=demonstrations.ends or EpisodeEnds(terminated, terminated))


def compute_final_states(episodes: Episodes) -> Array:
    """Return the state after each episode's last step, (num_envs, 4)."""
    last_step_index = (episodes.lengths - 1, np.arange(len(episodes.lengths)))
    states = tf.constant(episodes.observations[last_step_index])
    return np.asarray(apply_actions(states, episodes.actions[last_step_index]))


def compute_success_mask(episodes: Episodes) -> Array:
    """Return whether each episode ended on its goal, (num_envs,)."""
    return np.asarray(is_on_goal(compute_final_states(episodes)))


def compute_policy_mode_accuracy(episodes: Episodes, code_count: int) -> float:
    """Return the probability that a circle's code makes the policy follow that circle.

    The probability is estimated from `episodes` and averaged over the circles. Episode i must have
    the code `i % code_count`.
    """
    # Positions are complex numbers, x + iy.
    unit_circle = np.exp(1j * np.linspace(0, 2 * np.pi, 90))
    circles = (CIRCLE_CENTRES @ [1, 1j])[:, None] + np.outer(CIRCLE_RADII, unit_circle)
    laps = episodes.observations[: Circles.horizon, :, :2] @ [1, 1j]
    distances = np.abs(laps[:, :, None, None] - circles)  # (time, env, mode, point of the circle)
    lap_to_circle = distances.min(axis=3).mean(axis=0)
    circle_to_lap = distances.min(axis=0).mean(axis=2)
    errors = np.maximum(lap_to_circle, circle_to_lap)
    modes = np.where(errors.min(axis=1) < LAP_TOLERANCE, errors.argmin(axis=1), -1)
    codes = np.arange(len(modes)) % code_count
    return min(1, compute_clustering_accuracy(codes, modes) * (code_count / MODE_COUNT))


def compute_posterior_accuracy(compute_logits: Callable[[Array], Array]) -> float:
    """Return the fraction of held-out expert laps whose mode the posterior identifies.

    `compute_logits` maps a batch of pairs to the logits of Q.
    """
    env = Circles(HELD_OUT_LAP_COUNT, SELECTION_SEED)
    laps = create_state_evaluator(env, create_expert_policy(env, seed=2**31)).evaluate(seed=None)
    flagged_pairs = np.pad(_render_pairs(laps), [(0, 0), (0, 1)])
    logits = np.reshape(compute_logits(flagged_pairs), (env.num_envs, env.horizon, -1))
    predicted_codes = logits.sum(axis=1).argmax(axis=1)
    modes = np.arange(env.num_envs) % MODE_COUNT
    return compute_clustering_accuracy(predicted_codes, modes)
