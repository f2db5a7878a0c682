"""The metrics that the learners and the training loop report."""

from __future__ import annotations

import math
from typing import NamedTuple

from common.errors import KitError

_NON_FINITE_CAUSES = {
    "mean_reward": "the reward overflows or takes the log of 0. Try it at logits of +-100",
    "discriminator_loss": (
        "the loss, or its gradient, divides by 0 or takes the log or the root of 0, or the "
        "learning rate is too high. Try the loss at logits of +-100"
    ),
    "policy_loss": "the rewards or the learning rate are too large, or an observation is NaN",
}


class PolicyReport(NamedTuple):
    """A policy update's metrics, averaged over its minibatches. Inapplicable metrics are NaN."""

    policy_loss: float = 0.0
    approx_kl: float = math.nan
    """The KL divergence from the policy that collected the rollout to the updated policy."""
    clip_fraction: float = math.nan
    """The fraction of actions whose probability ratio is outside PPO's clip range."""
    entropy: float = math.nan
    explained_variance: float = math.nan
    """The fraction of the returns' variance that the critic explains: 1 if exact, 0 if constant."""


class DiscriminatorReport(NamedTuple):
    """A discriminator update's metrics, averaged over its batches."""

    discriminator_loss: float
    expert_output: float
    """The discriminator's mean output D on the expert's pairs."""
    policy_output: float
    """The discriminator's mean output D on the policy's pairs."""


class Iteration(NamedTuple):
    """The metrics that a training loop yields after each iteration."""

    env_steps: int
    policy: PolicyReport
    discriminator: DiscriminatorReport | None = None
    mean_reward: float | None = None
    """The discriminator's mean reward in this iteration, or None without a reward model."""

    def get_metrics(self) -> dict[str, float]:
        """Return the metrics, keyed by name, in the column order of `curve.csv`."""
        metrics = {"mean_reward": self.mean_reward, "policy_loss": self.policy.policy_loss}
        if self.discriminator:
            metrics |= self.discriminator._asdict()
        metrics |= self.policy._asdict()
        return {name: float(value) for name, value in metrics.items() if value is not None}

    def require_finite_metrics(self) -> None:
        """Raise `KitError` with the likely cause if a loss or the reward is NaN or infinite."""
        metrics = self.get_metrics()
        for name, cause in _NON_FINITE_CAUSES.items():
            if not math.isfinite(metrics.get(name, 0)):
                raise KitError(
                    f"Training stopped at step {self.env_steps:,}: {name} is {metrics[name]}. "
                    f"The likely cause: {cause}."
                )
