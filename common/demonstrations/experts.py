"""The kit's expert policies. Their demonstrations are recorded on first use, and then cached."""

from __future__ import annotations

import dataclasses
import functools
from importlib.metadata import distributions
from pathlib import Path

import numpy as np
import platformdirs

from common.backend import keras, tf
from common.demonstrations import PENDULUM_EXPERT, Demonstrations, EpisodeEnds, load_demonstrations
from common.demonstrations.files import hash_file, write_recording
from common.demonstrations.recording import Recording
from common.environments import get_action_codec, make_environment, pendulum
from common.environments.base import Environment
from common.environments.episodes import RECORDING_SEED, Episodes, Evaluator, Policy
from common.errors import KitError

POLICY_DIRECTORY = PENDULUM_EXPERT.with_name("policies")
EXPERT_EPISODE_COUNT = 50


def require_expert(environment_name: str) -> None:
    if environment_name == pendulum.NAME or _get_policy_path(environment_name).exists():
        return
    names = {pendulum.NAME, *(path.stem for path in POLICY_DIRECTORY.glob("*.keras"))}
    raise KitError(
        f"There is no expert for {environment_name}, only for {', '.join(sorted(names))}. "
        "Pass --expert FILE. "
        f"Whoever has the whole kit can train one with `gailkit expert {environment_name}`."
    )


def find_demonstrations(path: Path | None, environment_name: str) -> Demonstrations:
    """Load the demonstrations at `path`, or those of the kit's expert if it is None."""
    if path is None:
        return load_expert_demonstrations(environment_name)
    return load_demonstrations(path, environment_name)


@functools.cache
def load_expert_demonstrations(environment_name: str) -> Demonstrations:
    """Return `EXPERT_EPISODE_COUNT` episodes of the kit's expert, recording them if necessary."""
    require_expert(environment_name)
    if environment_name == pendulum.NAME:
        return load_demonstrations(None, environment_name)
    make_environment(environment_name, 1, seed=0)  # Raises a `KitError` if MuJoCo is missing.
    policy_path = _get_policy_path(environment_name)
    cache_path = _get_cache_directory(policy_path) / f"{environment_name}.npy"
    if not cache_path.exists():
        environment = make_environment(environment_name, EXPERT_EPISODE_COUNT, RECORDING_SEED)
        evaluator = Evaluator(load_policy(policy_path, environment), environment)
        save_episodes(cache_path, evaluator.evaluate(RECORDING_SEED), environment)
    return load_demonstrations(cache_path, environment_name)


def save_episodes(
    path: Path, episodes: Episodes, environment: Environment, **metadata: object
) -> None:
    """Write `episodes` to `path` as demonstrations, with actions as the environment takes them."""
    rows = episodes.pairs
    if codec := get_action_codec(environment):
        observations, actions = np.hsplit(rows, [environment.observation_size])
        rows = np.hstack([observations, codec.decode(actions)])
    mean_return = round(float(episodes.returns.mean()), 2)
    recording = Recording(rows, episodes.lengths, episodes.terminations, mean_return)
    write_recording(path, recording, **metadata)


def subsample_demonstrations(
    demonstrations: Demonstrations, pair_count: int | None
) -> Demonstrations:
    """Return `pair_count` rows of `demonstrations`, sampled with a fixed seed.

    Return all rows if `pair_count` is None or at least the number of rows.
    """
    row_count = len(demonstrations.pairs)
    if pair_count is None or pair_count >= row_count:
        return demonstrations
    indices = np.random.default_rng(0).choice(row_count, pair_count, replace=False)
    ends = None
    if demonstrations.ends is not None:
        ends = EpisodeEnds(np.ones(pair_count, bool), demonstrations.terminated[indices])
    return dataclasses.replace(
        demonstrations,
        pairs=demonstrations.pairs[indices],
        notes=(*demonstrations.notes, f"Only {pair_count:,} of them are used."),
        ends=ends,
    )


def take_first_episodes(demonstrations: Demonstrations, episode_count: int) -> Demonstrations:
    """Return the first `episode_count` episodes. `mean_return` remains that of all episodes."""
    done, terminated = demonstrations.require_ends()
    row_count = np.flatnonzero(done)[:episode_count][-1] + 1
    ends = EpisodeEnds(done[:row_count], terminated[:row_count])
    return dataclasses.replace(demonstrations, pairs=demonstrations.pairs[:row_count], ends=ends)


def _get_policy_path(environment_name: str) -> Path:
    """Return the path of the expert policy. A name such as `Hopper-v5` falls back to `Hopper`."""
    exact_path = POLICY_DIRECTORY / f"{environment_name}.keras"
    if exact_path.exists():
        return exact_path
    return POLICY_DIRECTORY / f"{environment_name.removesuffix('-v5')}.keras"


def _get_cache_directory(policy_path: Path) -> Path:
    """Return the cache directory for the policy's hash and the MuJoCo and gymnasium versions."""
    versions = "-".join(
        f"{distribution.name}{distribution.version}"
        for package in ("mujoco", "gymnasium")
        for distribution in distributions(name=package)
    )
    cache_root = platformdirs.user_cache_path("gailkit", appauthor=False, ensure_exists=True)
    return cache_root / f"{hash_file(policy_path)[:12]}-{versions}-with-ends"


def load_policy(path: Path, environment: Environment) -> Policy:
    """Load the saved `policy.keras` at `path`, as a policy that an `Evaluator` can run."""
    model = keras.saving.load_model(path)
    if model.input_shape[1] > environment.observation_size:
        raise KitError(
            f"{path} takes {model.input_shape[1]} observation values, but the environment has "
            f"{environment.observation_size}. It was trained on a variant of the task."
        )
    codec = get_action_codec(environment)

    def select_actions(observations: tf.Tensor) -> tf.Tensor:
        # Drop the trailing observation columns that only gymnasium's default robots have.
        actions = model(observations[:, : model.input_shape[1]])
        if codec is None:
            return actions
        rows = tf.reshape(tf.cast(actions, tf.float32), (environment.num_envs, -1))
        encoded = tf.numpy_function(codec.encode, [rows], tf.float32)
        return tf.ensure_shape(encoded, (environment.num_envs, len(codec.low)))

    return select_actions
