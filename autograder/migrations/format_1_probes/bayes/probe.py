"""The probe for release bundles of format 1. It uses the names in their `common/` and scripts."""

import sys

import numpy as np

from common.backend import Array

from ..gail.probe import (
    add_eager_fallback,
    collect_checkpoints,
    create_rotated_env,
    load_rotated_demonstrations,
)


def train_bayes(offset: float, seed: int, steps: int, checkpoints: int) -> list[Array]:
    """Train for `steps` environment steps, and return `checkpoints` flat weight vectors."""
    script = sys.modules["run_bayesian_gail"]
    rng = np.random.default_rng(seed)
    add_eager_fallback("run_gail", "discriminator_loss", (2, 1), (2, 1))
    add_eager_fallback("run_bayesian_gail", "rbf_kernel", (5, 3), result_count=2)
    add_eager_fallback("run_bayesian_gail", "stein_direction", (5, 3), (5, 3), (5, 5), ())
    config = script.Config(steps=steps)
    environment = create_rotated_env(offset, config, rng)
    demonstrations = load_rotated_demonstrations(offset)
    agent, _, training = script.start(environment, demonstrations, config, rng)
    return collect_checkpoints(agent, training, steps, checkpoints)
