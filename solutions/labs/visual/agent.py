"""An actor-critic agent whose networks share an image encoder."""

from collections.abc import Sequence

import numpy as np

from common.backend import keras
from common.environments.base import Environment
from common.learning.actor_critic import ActorCritic
from common.learning.networks import Statistics, build_deterministic_policy


class VisualActorCritic(ActorCritic):
    """An actor-critic whose actor and value function both take their features from `encoder`.

    The weights of `encoder` belong to the actor, and receive no gradient from the value loss.
    """

    use_xla = False  # XLA compiles convolutions slowly, for a negligible speedup.

    def __init__(
        self,
        environment: Environment,
        encoder: keras.Model,
        hidden_sizes: Sequence[int],
        rng: np.random.Generator,
    ) -> None:
        feature_statistics = Statistics.neutral(encoder.output_shape[1])
        super().__init__(environment, feature_statistics, hidden_sizes, rng)
        observations = keras.Input(encoder.input_shape[1:])
        features = encoder(observations)
        self.actor = keras.Model(observations, self.actor(features))
        self.critic = keras.Model(observations, self.critic(keras.ops.stop_gradient(features)))
        self.policy = build_deterministic_policy(
            self.actor, self.output_activation, environment.action_low, environment.action_high
        )
