"""Transfers a policy between training stages, with a warm-up that preserves its performance."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from common.arrays import Array
from common.demonstrations import Demonstrations
from common.environments.base import Environment
from common.errors import KitError
from common.learning.actor_critic import INITIAL_LOG_STD, ActorCritic
from common.learning.interfaces import Experience, PolicyLearner
from common.learning.networks import Statistics
from common.reporting.records import PolicyReport
from common.settings import Count, NonNegativeInt, PositiveFloat


@dataclass(frozen=True)
class HandoverConfig:
    """The warm-up at the beginning of every reinforcement learning stage and of the final GAIL."""

    max_std: PositiveFloat = 0.5
    """The maximum standard deviation of the exploration noise, divided by half the action range."""
    prior_pairs: Count = 1000
    """The weight of the prior variance, max_std squared, as a number of demonstration pairs. The
    exploration variance is the weighted mean of this prior and the policy's squared error."""
    frozen_updates: NonNegativeInt = 8
    """The number of initial updates in which only the critic and discriminator are trained."""
    ramp_updates: Count = 8
    """The number of subsequent updates over which the policy's learning rate ramps up from zero."""


class Policy(NamedTuple):
    """A snapshot of an actor network: its input standardisation statistics and its weights."""

    inputs: Statistics
    weights: list[Array]

    @classmethod
    def from_agent(cls, agent: ActorCritic) -> Policy:
        return cls(agent.input_statistics, agent.actor.get_weights())

    def create_agent(
        self, environment: Environment, hidden_sizes: Sequence[int], rng: np.random.Generator
    ) -> ActorCritic:
        """Return an agent with this policy's actor and an untrained critic."""
        agent = ActorCritic(environment, self.inputs, hidden_sizes, rng)
        agent.actor.set_weights(self.weights)
        return agent


def expect_policy_and_steps(result: Any, exercise: str) -> tuple[Policy, int]:
    """Return `result` as (policy, step count), or raise a `KitError` that names `exercise`."""
    match result:
        case (Policy() as policy, Real() as step_count):
            return policy, round(float(step_count))
    raise KitError(f"{exercise} must return a Policy and then a number.")


def estimate_exploration_std(
    agent: ActorCritic, demonstrations: Demonstrations, config: HandoverConfig
) -> float:
    """Return the standard deviation of the exploration noise, in units of half the action range.

    The variance is the mean squared error of `agent` on `demonstrations`, averaged with a prior of
    `config.max_std` squared that counts as `config.prior_pairs` pairs. The result is at most
    `config.max_std`.
    """
    policy_actions = np.asarray(agent.policy(demonstrations.observations))
    errors = (policy_actions - demonstrations.actions) / agent.action_half_range
    variances = [np.mean(errors**2), config.max_std**2]
    variance = np.average(variances, weights=[len(errors), config.prior_pairs])
    return min(float(np.sqrt(variance)), config.max_std)


class WarmUpLearner:
    """A `PolicyLearner` that first trains only the critic, then ramps up the policy learning rate.

    The learning rate of `learner` is also scaled by `std / config.max_std`, because the same weight
    update changes a narrow action distribution more than a wide one.
    """

    def __init__(
        self,
        learner: PolicyLearner,
        critic_learner: PolicyLearner,
        std: float,
        config: HandoverConfig,
    ) -> None:
        self.learner = learner
        self.critic_learner = critic_learner
        self.config = config
        self.agent = learner.agent
        self.update_count = 0
        self.learning_rate_scale = std / config.max_std
        _reset_std(self.agent, std)

    def update(
        self, experience: Experience, epochs: int, progress_remaining: float
    ) -> PolicyReport:
        self.update_count += 1
        ramp_progress = (self.update_count - self.config.frozen_updates) / self.config.ramp_updates
        if ramp_progress <= 0:
            return self.critic_learner.update(experience, epochs, progress_remaining)
        learning_rate_factor = progress_remaining * min(ramp_progress, 1) * self.learning_rate_scale
        return self.learner.update(experience, epochs, learning_rate_factor)


def _reset_std(agent: ActorCritic, std: float) -> None:
    """Set every action's standard deviation to `std` times half its range, in every state."""
    output_layer = agent.actor.layers[-1]
    action_size = len(agent.action_center)
    kernel, bias = output_layer.get_weights()
    kernel[:, action_size:] = 0
    bias[action_size:] = np.log(std) - INITIAL_LOG_STD
    output_layer.set_weights([kernel, bias])
