"""Trains on `Rooms`, and replays the policy's actions in a process without student code."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from common.arrays import Array
from common.backend import compiled, keras, tf
from common.errors import KitError
from common.exercises import expect_shape
from common.learning.evaluation import normalize_return, random_return
from labs.visual.episodes import (
    create_expert_policy,
    create_state_evaluator,
    generate_demonstrations,
)
from labs.visual.layers import expect_layer
from labs.visual.rooms import Rooms

EVAL_EPISODES = 100


def _wrap_with_eager_fallback(loss: Callable[..., Any]) -> Callable[..., tf.Tensor]:
    """Return a version of `loss` that runs eagerly, as under --eager, if it fails in a graph."""

    def compute_loss(*arguments: Any) -> Any:
        try:
            return loss(*arguments)
        except Exception:
            return tf.reshape(tf.py_function(loss, arguments, tf.float32), ())

    return compute_loss


def _apply_as_layer(exercise: Callable[..., Any], maps: Any, shape: tuple[int, ...]) -> Any:
    """Apply `exercise` with `expect_layer`, or in a `Lambda` layer if that raises a `KitError`.

    The fallback accepts `tf` operations as well as `keras.ops`, since the grader saves no model.
    """

    def call_exercise(inputs: tf.Tensor) -> tf.Tensor:
        return expect_shape(exercise(inputs), (inputs.shape[0], *shape), "spatial_soft_argmax")

    try:
        return expect_layer(exercise, maps, shape)
    except KitError:
        return keras.layers.Lambda(call_exercise, shape)(maps)


def _create_eval_env(seed: int, max_episode_steps: int) -> Rooms:
    """Create a `Rooms` environment with held-out goals, for evaluation."""
    environment = Rooms(EVAL_EPISODES, seed, horizon=max_episode_steps)
    environment.supports_xla = False  # Compilation would take longer than these short runs save.
    return environment


def _compute_baselines(environment: Rooms, seed: int) -> dict[str, float]:
    """Return the mean returns of the baseline policies, keyed by "expert" and "random"."""
    evaluator = create_state_evaluator(environment, create_expert_policy(environment, seed))
    expert_return = float(evaluator.evaluate(seed).returns.mean())
    return {"expert": expert_return, "random": random_return(environment, seed)}


def train_visual(
    seed: int, steps: int, checkpoints: int, patience: int, level: float
) -> list[Array]:
    """Train for `steps` environment steps, and return `checkpoints` arrays of evaluation actions.

    The evaluations are evenly spaced, and each array has shape (time, episode, 2). `patience` is
    the maximum number of steps in an evaluation episode. Training stops early when the normalised
    score exceeds the threshold `level`, and the remaining arrays are then empty.
    """
    script: Any = sys.modules["run_visual_gail"]
    script.expect_layer = _apply_as_layer
    script.critic_loss = _wrap_with_eager_fallback(script.critic_loss)
    config = script.Config(seed=seed, steps=steps)
    rng = np.random.default_rng(seed)
    training_env = script.create_training_env(config, rng)
    demonstrations = generate_demonstrations(config.env, seed)
    training_env.supports_xla = False
    agent, _, training = script.create_trainer(training_env, demonstrations, config, rng)
    eval_env = _create_eval_env(seed, patience)
    evaluator = create_state_evaluator(eval_env, agent.policy)
    baselines = _compute_baselines(eval_env, seed)

    recorded_actions: list[Array] = []
    for iteration in training:
        iteration.require_finite_metrics()
        if len(recorded_actions) < iteration.env_steps * checkpoints // steps:
            episodes = evaluator.evaluate(seed)
            recorded_actions.append(episodes.actions)
            mean_return = float(episodes.returns.mean())
            score = normalize_return(mean_return, baselines["random"], baselines["expert"])
            if score > level:
                break
    return recorded_actions + [np.zeros(0)] * (checkpoints - len(recorded_actions))


def replay(seed: int, checkpoints: list[Array], patience: int) -> dict[str, Any]:
    """Replay each array of actions in `checkpoints`, for at most `patience` steps per episode.

    In the result, "expert" and "random" are the baseline returns. "returns" lists each array's mean
    return, or NaN if the array has the wrong shape or is not finite. This function runs in a
    process that has never loaded student code.
    """
    environment = _create_eval_env(seed, patience)
    step_env = compiled(lambda actions: environment.step(actions).done, xla=False)

    def compute_mean_return(actions: Array) -> float:
        if actions.shape[1:] != (EVAL_EPISODES, 2) or not np.isfinite(actions).all():
            return np.nan
        environment.reset(seed)
        padded_actions = np.zeros((patience, EVAL_EPISODES, 2), np.float32)
        padded_actions[: len(actions)] = actions[:patience]
        done = [step_env(step_actions) for step_actions in padded_actions]
        episode_lengths = np.argmax(done, axis=0) + 1
        return -float(np.mean(episode_lengths))

    baselines = _compute_baselines(environment, seed)
    return baselines | {"returns": list(map(compute_mean_return, checkpoints))}


def is_layer(script: str, name: str, inputs: list[int], result: list[int]) -> list[Array]:
    """Return [1] if the exercise `name` works as a Keras layer, and [0] otherwise.

    `inputs` and `result` are the layer's input and output shapes, without the batch axis.
    """
    try:
        expect_layer(getattr(sys.modules[script], name), keras.Input(inputs), result)
    except Exception:
        return [np.array(0)]
    return [np.array(1)]
