"""Trains and evaluates on a pendulum with a rotated sensor, and calls exercises with a network.

Hidden tests of every release call these functions by name with keyword arguments, so the function
and parameter names must stay stable.
"""

from __future__ import annotations

import dataclasses
import functools
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from common.arrays import Array
from common.backend import compiled, keras, tf
from common.demonstrations import Demonstrations, load_demonstrations
from common.environments import pendulum, sample_training_seed
from common.exercises import compute_gradients, expect_pair, expect_shape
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

    def compute_observations(self, angles: tf.Tensor, velocities: tf.Tensor) -> tf.Tensor:
        return super().compute_observations(angles + self.offset, velocities)


def load_rotated_demonstrations(offset: float) -> Demonstrations:
    demonstrations = load_demonstrations(None, pendulum.NAME)
    pairs = demonstrations.pairs
    observations = pendulum.to_observations(pendulum.to_angles(pairs) + offset, pairs[:, 2])
    return dataclasses.replace(demonstrations, pairs=np.hstack([observations, pairs[:, 3:]]))


def create_rotated_env(offset: float, config: Any, rng: np.random.Generator) -> RotatedPendulum:
    if config.env != pendulum.NAME:
        raise ValueError(f"this learning check is for {pendulum.NAME}, not for {config.env}")
    return RotatedPendulum(offset, config.num_envs, sample_training_seed(rng), True)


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
    policy: keras.Model, training: Iterable[Any], steps: int, checkpoint_count: int
) -> list[Array]:
    """Run `training`, and return the result of `iter_checkpoints` as a list."""
    return list(iter_checkpoints(policy, training, steps, checkpoint_count))


def iter_checkpoints(
    policy: keras.Model, training: Iterable[Any], steps: int, checkpoint_count: int
) -> Iterator[Array]:
    """Yield `checkpoint_count` flat weight vectors of `policy`, evenly spaced over `steps`."""
    yielded_count = 0
    for iteration in training:
        iteration.require_finite_metrics()
        due_count = min(checkpoint_count, iteration.env_steps * checkpoint_count // steps)
        while yielded_count < due_count:
            yielded_count += 1
            yield flatten_weights(policy.get_weights())


def train_gail(offset: float, seed: int, steps: int, checkpoints: int) -> Iterator[Array]:
    """Train for up to `steps` environment steps, and yield `checkpoints` flat weight vectors."""
    script = sys.modules["run_gail"]
    rng = np.random.default_rng(seed)
    add_eager_fallback("run_gail", "discriminator_loss", (2, 1), (2, 1))
    config = script.Config(steps=steps)
    demonstrations = load_rotated_demonstrations(offset)
    environment = create_rotated_env(offset, config, rng)
    learner, discriminator = script.initialise_models(environment, demonstrations, config, rng)
    training = script.train(environment, learner, discriminator, demonstrations, config, rng)
    return iter_checkpoints(learner.agent.policy, training, steps, checkpoints)


@functools.cache
def _create_evaluator(offset: float) -> tuple[ActorCritic, Evaluator, dict[str, Any]]:
    """Return an agent, its evaluator, and the mean returns of the expert and of random actions."""
    environment = RotatedPendulum(offset, EVAL_EPISODES, EVAL_SEED)
    demonstrations = load_rotated_demonstrations(offset)
    hidden_sizes = sys.modules["run_gail"].Config.hidden_sizes
    input_statistics = Statistics.from_rows(demonstrations.observations)
    agent = ActorCritic(environment, input_statistics, hidden_sizes, np.random.default_rng(0))
    baselines = {
        "expert": demonstrations.mean_return,
        "random": random_return(environment, EVAL_SEED),
    }
    return agent, Evaluator(agent.policy, environment), baselines


def evaluate(offset: float, checkpoints: list[Array]) -> dict[str, Any]:
    """Evaluate each flat weight vector in `checkpoints`, with the sensor rotated by `offset`.

    In the result, "expert" and "random" are the baseline returns. "returns" lists each checkpoint's
    mean return, or NaN for a checkpoint of the wrong shape. This function runs in a process that
    has never loaded student code.
    """
    agent, evaluator, baselines = _create_evaluator(offset)
    shapes = [weight.shape for weight in agent.actor.weights]
    boundaries = np.cumsum([np.prod(shape) for shape in shapes])

    def compute_mean_return(flat_weights: Array) -> float:
        if flat_weights.shape != (boundaries[-1],):
            return np.nan
        arrays = np.split(flat_weights, boundaries[:-1])
        agent.actor.set_weights(list(map(np.reshape, arrays, shapes)))
        return float(evaluator.evaluate(EVAL_SEED).returns.mean())

    return baselines | {"returns": list(map(compute_mean_return, checkpoints))}


def _build_network(weights: list[Array]) -> keras.Model:
    """Build a network with one hidden layer, from the kernels and biases in `weights`."""
    input_size, hidden_size = weights[0].shape
    network = keras.Sequential(
        [keras.Input((input_size,)), keras.layers.Dense(hidden_size, "tanh"), keras.layers.Dense(1)]
    )
    network.set_weights(weights)
    return network


def take_steps(
    script: str, name: str, weights: list[Array], batches: Array, rates: list[float], graph: bool
) -> list[Array]:
    """Call the exercise `name` of the module `script` on each of `batches`.

    Return a flat list with the loss, the logits and the updated flat weights of each call. `rates`
    is the optimiser's [learning rate, momentum]. If `graph` is true, the call is compiled. Both
    loss terms are stubs, so that no other exercise affects the result.
    """
    network = _build_network(weights)
    optimizer = keras.optimizers.SGD(*rates)
    optimizer.build(network.trainable_weights)

    def compute_error(logits: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(tf.square(logits - 1))

    def compute_penalty(pairs: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(network(pairs)[:, 0] * pairs[:, 0] ** 2)

    def call_exercise(pairs: tf.Tensor) -> list[tf.Tensor]:
        exercise = getattr(sys.modules[script], name)
        result = exercise(network, optimizer, pairs, compute_error, compute_penalty)
        return expect_pair(result, [(), (pairs.shape[0], 1)], "It")

    run_step = compiled(call_exercise, xla=False) if graph else call_exercise
    results = []
    for pairs in batches:
        loss, logits = run_step(tf.constant(pairs, "float32"))
        results += [np.asarray(loss), np.asarray(logits), flatten_weights(network.get_weights())]
    return results


def penalise(script: str, name: str, weights: list[Array], pairs: Array, std: Array) -> list[Array]:
    """Return the exercise's penalty, and its flat gradient with respect to `weights`."""
    network = _build_network(weights)
    exercise = getattr(sys.modules[script], name)
    arguments = [tf.constant(array, "float32") for array in (pairs, std)]
    with tf.GradientTape() as tape:
        penalty = expect_shape(exercise(network, *arguments), (), "It")
    gradients = compute_gradients(tape, penalty, network.trainable_weights)
    return [np.asarray(penalty), flatten_weights(list(map(np.asarray, gradients)))]
