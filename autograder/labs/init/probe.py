"""Calls `run_stages` with fake stages, and pre-trains on the pendulum with a rotated sensor."""

import functools
import sys
from typing import Any

import numpy as np

from common.arrays import Array
from common.errors import KitError

from ..gail.probe import (
    add_eager_fallback,
    collect_checkpoints,
    create_rotated_env,
    flatten_weights,
    load_rotated_demonstrations,
)


def train_init(offset: float, seed: int, start: str, steps: int, checkpoints: int) -> list[Array]:
    """Pre-train with the stages in `start`, and then run GAIL for `steps` environment steps.

    Return the pre-trained flat weights, followed by `checkpoints` evenly spaced flat weight vectors
    from GAIL. If `checkpoints` is 0, GAIL is skipped.
    """
    script = sys.modules["run_init_study"]
    rng = np.random.default_rng(seed)
    add_eager_fallback("run_init_study", "cloning_loss", (2, 1), (2, 1))
    trainer = script.Trainer(script.Config(steps=steps, starts=(start,)), rng)
    trainer.get_demonstrations = functools.cache(lambda _: load_rotated_demonstrations(offset))
    trainer.create_environment = lambda _: create_rotated_env(offset, trainer.config, rng)
    policy, _ = trainer.pretrain_policy(start)
    pretrained_weights = flatten_weights(policy.weights)
    if not checkpoints:
        return [pretrained_weights]
    add_eager_fallback("run_gail", "discriminator_loss", (2, 1), (2, 1))
    _, (agent, training) = trainer.create_final_stage(policy)
    return [pretrained_weights, *collect_checkpoints(agent.policy, training, steps, checkpoints)]


def chain(script: str, name: str, order: list[int], costs: list[int]) -> list[Any]:
    """Call the exercise `name` with the fake stages whose indices are in `order`.

    Stage i appends i to each array of the policy, and reports `costs[i]` steps. The result holds
    the final weights, the final input mean, the total steps, and the index of each stage called.
    """
    module = sys.modules[script]
    called_indices = []

    def run_stage(index: int, policy: Any) -> tuple[Any, int]:
        called_indices.append(index)
        if not isinstance(policy, module.Policy):
            raise KitError(f"It gave a stage a {type(policy).__name__} in place of a Policy.")
        statistics = module.Statistics(*(np.append(array, index) for array in policy.inputs))
        return module.Policy(statistics, [np.append(policy.weights[0], index)]), costs[index]

    stages = [functools.partial(run_stage, index) for index in range(len(costs))]
    initial_policy = module.Policy(module.Statistics.neutral(0), [np.zeros(0)])
    result = getattr(module, name)(initial_policy, [stages[index] for index in order])
    policy, steps = module.expect_policy_and_steps(result, "It")
    return [policy.weights[0], policy.inputs.mean, np.array(steps), np.array(called_indices)]
