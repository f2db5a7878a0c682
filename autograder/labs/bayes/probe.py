"""Trains against the posterior on the turned pendulum."""

import sys

import numpy as np

from common.arrays import Array

from ..gail.probe import allow_eager, turned_demonstrations, turned_pendulum, watch


def train_bayes(offset: float, seed: int, steps: int, checkpoints: int) -> list[Array]:
    script, random = sys.modules["run_bayesian_gail"], np.random.default_rng(seed)
    allow_eager("run_gail", "discriminator_loss", (2, 1), (2, 1))
    allow_eager("run_bayesian_gail", "rbf_kernel", (5, 3), parts=2)
    allow_eager("run_bayesian_gail", "stein_direction", (5, 3), (5, 3), (5, 5), ())
    config = script.Config(steps=steps)
    environment = turned_pendulum(offset, config, random)
    policy, _, loop = script.start(environment, turned_demonstrations(offset), config, random)
    return watch(policy, loop, steps, checkpoints)
