"""The probe for release bundles of format 1. It uses the names in their `common/` and scripts."""

from __future__ import annotations

import dataclasses
import functools
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from common.backend import Array, compiled, tf
from common.demonstrations import Demonstrations, load_demonstrations
from common.environments import pendulum, training_seed
from common.learning.actor_critic import ActorCritic
from common.learning.evaluation import Evaluator, random_return
from common.learning.networks import Statistics

EVAL_SEED = 0
EVAL_EPISODES = 100


class RotatedPendulum(pendulum.Pendulum):
    """A pendulum with the usual dynamics and goal, whose sensor adds `offset` to every angle."""

    supports_xla = False

    def __init__(self, offset: float, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.offset = offset

    def sense(self, angles: tf.Tensor, velocities: tf.Tensor) -> tf.Tensor:
        return super().sense(angles + self.offset, velocities)


def load_rotated_demonstrations(offset: float) -> Demonstrations:
    demonstrations = load_demonstrations(None, pendulum.NAME)
    pairs = demonstrations.pairs
    observations = pendulum.to_observations(pendulum.to_angles(pairs) + offset, pairs[:, 2])
    return dataclasses.replace(demonstrations, pairs=np.hstack([observations, pairs[:, 3:]]))


def create_rotated_env(offset: float, config: Any, rng: np.random.Generator) -> RotatedPendulum:
    return RotatedPendulum(offset, config.copies, training_seed(rng), True)


def add_eager_fallback(
    script: str, name: str, *shapes: tuple[int, ...], result_count: int = 1
) -> None:
    """Make the exercise `name` run eagerly, as under --eager, if it does not compile.

    Compilation is tried with arguments of `shapes`. The exercise returns `result_count` arrays.
    """
    exercise = getattr(sys.modules[script], name)
    example_arguments = [tf.ones(shape) for shape in shapes]

    def call_exercise(*arguments: tf.Tensor) -> list[tf.Tensor]:
        result = exercise(*arguments)
        arrays = result if result_count > 1 else [result]
        return [tf.cast(tf.convert_to_tensor(array), tf.float32) for array in arrays]

    def call_eagerly(*arguments: tf.Tensor) -> Any:
        with tf.init_scope():  # A call outside the graph gives the shapes of the results.
            examples = call_exercise(*(tf.ones(argument.shape) for argument in arguments))
        results = tf.py_function(call_exercise, arguments, [tf.float32] * len(examples))
        reshaped = [
            tf.reshape(result, example.shape)
            for result, example in zip(results, examples, strict=True)
        ]
        return reshaped if len(reshaped) > 1 else reshaped[0]

    try:
        compiled(call_exercise)(*example_arguments)
    except Exception:
        setattr(sys.modules[script], name, call_eagerly)


def flatten_weights(weights: list[Array]) -> Array:
    return np.concatenate([array.ravel() for array in weights])


def collect_checkpoints(
    agent: ActorCritic, training: Iterable[Any], steps: int, checkpoint_count: int
) -> list[Array]:
    """Run `training`, and return `checkpoint_count` flattened weight vectors of the actor.

    The checkpoints are evenly spaced over `steps` environment steps.
    """
    checkpoints: list[Array] = []
    for iteration in training:
        iteration.require_finite()
        due_count = min(checkpoint_count, iteration.env_steps * checkpoint_count // steps)
        while len(checkpoints) < due_count:
            checkpoints.append(flatten_weights(agent.actor.get_weights()))
    return checkpoints


def train_gail(offset: float, seed: int, steps: int, checkpoints: int) -> list[Array]:
    """Train for `steps` environment steps, and return `checkpoints` flat weight vectors."""
    script = sys.modules["run_gail"]
    rng = np.random.default_rng(seed)
    add_eager_fallback("run_gail", "discriminator_loss", (2, 1), (2, 1))
    config = script.Config(steps=steps)
    demonstrations = load_rotated_demonstrations(offset)
    environment = create_rotated_env(offset, config, rng)
    learner, discriminator = script.initialise(environment, demonstrations, config, rng)
    training = script.train(environment, learner, discriminator, demonstrations, config, rng)
    return collect_checkpoints(learner.agent, training, steps, checkpoints)


@functools.cache
def _create_evaluator(offset: float) -> tuple[ActorCritic, Evaluator, dict[str, Any]]:
    """Return an agent, its evaluator, and the mean returns of the expert and of random actions."""
    environment = RotatedPendulum(offset, EVAL_EPISODES, EVAL_SEED)
    demonstrations = load_rotated_demonstrations(offset)
    hidden_sizes = sys.modules["run_gail"].Config.hidden_sizes
    input_statistics = Statistics.of(demonstrations.observations)
    agent = ActorCritic(environment, input_statistics, hidden_sizes, np.random.default_rng(0))
    baselines = {
        "expert": demonstrations.mean_return,
        "random": random_return(environment, EVAL_SEED),
    }
    return agent, Evaluator(agent.policy, environment), baselines


def evaluate(offset: float, checkpoints: list[Array]) -> dict[str, Any]:
    """Return the baselines and each checkpoint's mean return, which is NaN for a wrong shape.

    This runs in a process that has never loaded a student's code.
    """
    agent, evaluator, baselines = _create_evaluator(offset)
    shapes = [weight.shape for weight in agent.actor.weights]
    boundaries = np.cumsum([np.prod(shape) for shape in shapes])

    def compute_mean_return(flat_weights: Array) -> float:
        if flat_weights.shape != (boundaries[-1],):
            return np.nan
        arrays = np.split(flat_weights, boundaries[:-1])
        agent.actor.set_weights(list(map(np.reshape, arrays, shapes)))
        return float(evaluator.play(EVAL_SEED).returns.mean())

    return baselines | {"returns": list(map(compute_mean_return, checkpoints))}
