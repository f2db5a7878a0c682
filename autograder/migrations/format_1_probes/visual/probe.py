"""The probe for release bundles of format 1. It uses the names in their `common/` and scripts."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from common.environments.rooms import Rooms
from common.visual.episodes import demonstrate, evaluator_on, expert_policy

from common.backend import Array, compiled, keras, tf
from common.errors import KitError
from common.exercises import expect_layer, expect_shape
from common.learning.evaluation import normalised_score, random_return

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
    """Call `expect_layer`, and fall back to a `Lambda` layer if it rejects `exercise`.

    The fallback accepts `tf` operations as well as `keras.ops`, since no model is saved.
    """

    def call_exercise(inputs: tf.Tensor) -> tf.Tensor:
        return expect_shape(exercise(inputs), (inputs.shape[0], *shape), "spatial_soft_argmax")

    try:
        return expect_layer(exercise, maps, shape)
    except KitError:
        return keras.layers.Lambda(call_exercise, shape)(maps)


def _create_eval_env(seed: int, max_episode_steps: int) -> Rooms:
    """Create the evaluation environment, with `EVAL_EPISODES` rooms that training has not used."""
    environment = Rooms(EVAL_EPISODES, seed, horizon=max_episode_steps)
    environment.supports_xla = False  # Compilation would take longer than these short runs save.
    return environment


def _compute_baselines(environment: Rooms, seed: int) -> dict[str, float]:
    """Return the mean returns of the expert and of random actions."""
    evaluator = evaluator_on(environment, expert_policy(environment, seed))
    expert_return = float(evaluator.play(seed).returns.mean())
    return {"expert": expert_return, "random": random_return(environment, seed)}


def train_visual(
    seed: int, steps: int, checkpoints: int, patience: int, level: float
) -> list[Array]:
    """Return the policy's evaluation actions, (time, episode, 2), at even intervals of `steps`.

    `patience` is the step limit of an evaluation episode. Training stops when the normalised score
    exceeds `level`, and the rest of the `checkpoints` arrays are then empty.
    """
    script: Any = sys.modules["run_visual_gail"]
    script.expect_layer = _apply_as_layer
    script.critic_loss = _wrap_with_eager_fallback(script.critic_loss)
    config = script.Config(seed=seed, steps=steps)
    rng = np.random.default_rng(seed)
    training_env = script.practice_floor(config, rng)
    demonstrations = demonstrate(config.env, seed)
    training_env.supports_xla = False
    agent, _, training = script.start(training_env, demonstrations, config, rng)
    eval_env = _create_eval_env(seed, patience)
    evaluator = evaluator_on(eval_env, agent.policy)
    baselines = _compute_baselines(eval_env, seed)

    recorded_actions: list[Array] = []
    for iteration in training:
        iteration.require_finite()
        if len(recorded_actions) < iteration.env_steps * checkpoints // steps:
            episodes = evaluator.play(seed)
            recorded_actions.append(episodes.actions)
            mean_return = float(episodes.returns.mean())
            if normalised_score(mean_return, **baselines) > level:
                break
    return recorded_actions + [np.zeros(0)] * (checkpoints - len(recorded_actions))


def replay(seed: int, checkpoints: list[Array], patience: int) -> dict[str, Any]:
    """Return the baselines, and the mean return of each array of actions in `checkpoints`.

    Actions of a wrong shape give NaN. This runs in a process that has never loaded student code.
    """
    environment = _create_eval_env(seed, patience)
    step_env = compiled(lambda actions: environment.step(actions).ended, xla=False)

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
    """Return 1 if the exercise works as a Keras layer from shape `inputs` to `result`, else 0."""
    try:
        expect_layer(getattr(sys.modules[script], name), keras.Input(inputs), result)
    except Exception:
        return [np.array(0)]
    return [np.array(1)]
