"""Evaluates the weights that a student's experiment saved, without running student code."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from common.arrays import Array
from common.demonstrations import Demonstrations, load_demonstrations
from common.environments import pendulum
from common.learning.actor_critic import ActorCritic
from common.learning.config import GAILConfig
from common.learning.evaluation import EVAL_SEED, Evaluator, random_return
from common.learning.networks import Statistics
from common.own_runs import COURSE_SEED
from labs.gail.variant import (
    SENSOR_COUNT,
    MixedPendulum,
    create_initial_kernel,
    create_mixing_matrix,
    select_student_demonstrations,
)


class _EvaluationSetup(NamedTuple):
    demonstrations: Demonstrations
    environment: MixedPendulum
    agent: ActorCritic
    evaluator: Evaluator
    random_return: float


@functools.cache
def _get_setup() -> _EvaluationSetup:
    """Return the cached evaluation setup, which is compiled once and reused for all students."""
    mixing_matrix = np.zeros((3, SENSOR_COUNT), np.float32)
    environment = MixedPendulum(mixing_matrix, GAILConfig.eval_episodes, EVAL_SEED)
    input_statistics = Statistics.neutral(SENSOR_COUNT)
    rng = np.random.default_rng(0)
    agent = ActorCritic(environment, input_statistics, GAILConfig.hidden_sizes, rng)
    return _EvaluationSetup(
        demonstrations=load_demonstrations(None, pendulum.NAME),
        environment=environment,
        agent=agent,
        evaluator=Evaluator(agent.policy, environment),
        random_return=random_return(environment, EVAL_SEED),
    )


def course() -> dict[str, Any]:
    """Return the course's seed, the shapes of the actor's weights, and the baseline returns."""
    setup = _get_setup()
    return {
        "seed": COURSE_SEED,
        "shapes": [list(weight.shape) for weight in setup.agent.actor.weights],
        "expert": setup.demonstrations.mean_return,
        "random": setup.random_return,
    }


def play(student: str, label: str, count: int, weights: list[Array]) -> dict[str, float]:
    """Evaluate the `weights` of the policy `label`, which `student` trained on `count` episodes.

    In the result, "return" is the mean return. "kinship" is the cosine similarity between the
    second dense layer's kernel and its initial value for `student`. "error" is the mean squared
    error on the demonstrations, divided by the variance of the expert actions.
    """
    setup = _get_setup()
    demonstrations = select_student_demonstrations(setup.demonstrations, student, count)
    mean, std = Statistics.from_rows(demonstrations.observations)
    first_kernel, first_bias, second_kernel, *other_weights = weights
    # The shared agent does not standardise its inputs, so fold the statistics into the first layer.
    first_layer = [first_kernel / std[:, None], first_bias - mean / std @ first_kernel]
    setup.agent.actor.set_weights([*first_layer, second_kernel, *other_weights])
    setup.environment.mixing_matrix.assign(create_mixing_matrix(student))

    initial_kernel = create_initial_kernel(student, label, len(second_kernel))
    dot_product = np.sum(initial_kernel * second_kernel)
    similarity = dot_product / np.linalg.norm(initial_kernel) / np.linalg.norm(second_kernel)
    errors = np.asarray(setup.agent.policy(demonstrations.observations)) - demonstrations.actions
    return {
        "return": float(setup.evaluator.evaluate(EVAL_SEED).returns.mean()),
        "kinship": float(similarity),
        "error": float(np.mean(errors**2) / np.var(demonstrations.actions)),
    }
