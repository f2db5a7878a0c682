"""The hyperparameters of GAIL and its learners. Each is a command-line option: see `--help`."""

from dataclasses import dataclass, field
from typing import Literal

from typing_extensions import Self

from common.environments import make_environment, parse_environment_name, pendulum
from common.robot_settings import ROBOT_SETTINGS, ROBOT_STEPS
from common.settings import (
    Count,
    Fraction,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    RunConfig,
    apply_overrides,
)


@dataclass(frozen=True)
class DiscriminatorConfig:
    """The discriminator's hyperparameters."""

    learning_rate: NonNegativeFloat = 2e-3
    """The initial learning rate. It decays linearly to zero."""
    updates: Count = 8
    """The number of gradient steps in each iteration."""
    batch_size: Count = 128
    """The number of expert pairs in a batch, and also the number of policy pairs."""
    gradient_penalty: NonNegativeFloat = 0.2
    """The gradient penalty's weight. Smoothness keeps rewards informative far from expert data."""


@dataclass(frozen=True)
class PPOConfig:
    """PPO's hyperparameters, for the policy and the critic."""

    learning_rate: NonNegativeFloat = 2e-3
    """The initial learning rate. It decays linearly to zero."""
    minibatch_size: Count = 128
    """The number of rows in each gradient step."""
    clip_range: NonNegativeFloat = 0.15
    """The objective clips an action's probability ratio to within this distance of 1."""
    vf_coef: NonNegativeFloat = 0.5
    """The weight of the value function's squared error in the loss."""
    ent_coef: NonNegativeFloat = 0.06
    """The weight of the entropy bonus, which encourages exploration."""
    max_grad_norm: PositiveFloat = 0.5
    """The maximum global norm of the gradient. A larger gradient is rescaled."""


@dataclass(frozen=True)
class TRPOConfig:
    """The policy's hyperparameters under --learner trpo. The critic uses PPO's."""

    max_kl: PositiveFloat = 0.03
    """The initial limit on an update's mean KL divergence. It decays linearly to zero."""
    cg_iterations: Count = 10
    """The number of conjugate gradient iterations."""
    cg_damping: PositiveFloat = 0.1
    """The constant that is added to the Fisher matrix's diagonal, to keep the matrix invertible."""
    fisher_stride: Count = 3
    """The stride at which rollout rows are subsampled to estimate the Fisher matrix."""
    ent_coef: NonNegativeFloat = 0.02
    """The weight of the entropy bonus, which encourages exploration."""


@dataclass(frozen=True)
class SACConfig:
    """The hyperparameters of soft actor-critic."""

    learning_rate: NonNegativeFloat = 1e-3
    batch_size: Count = 256
    tau: Fraction = 0.005
    """The fraction by which the target networks move towards the Q-networks in each update."""
    initial_alpha: PositiveFloat = 1.0
    """The initial temperature, which is the weight of the entropy."""
    learning_starts: NonNegativeInt = 2000
    """The number of steps with random actions before the first update."""
    steps_per_update: PositiveFloat = 2
    buffer_size: Count = 1_000_000
    backup_entropy: bool = True
    """Include future entropy in the Q-targets. This biases the policy's episode length."""
    rms_norm: bool = False
    """Normalize the Q-networks' hidden layers, which bounds Q-values far from the data."""


@dataclass(frozen=True)
class OffPolicyConfig(SACConfig):
    """The policy's hyperparameters under --learner sac."""

    batch_size: Count = 128
    tau: Fraction = 0.01
    initial_alpha: PositiveFloat = 0.05
    learning_starts: NonNegativeInt = 256
    backup_entropy: bool = False
    rms_norm: bool = True
    expert_share: Fraction = 0.25
    """The fraction of each batch that is sampled from the demonstrations."""
    bc_coef: NonNegativeFloat = 5.0
    """The weight of the behavioural cloning loss on the demonstration rows. 0 disables the loss."""


PENDULUM_STEPS = 49_152
"""PPO's default number of environment steps on Pendulum. At 32,768, an occasional run ends low."""
OFF_POLICY_OVERRIDES = {
    "learner": "sac",
    "num_envs": 8,
    "gamma": 0.99,
    "rollout_steps": 4,
    "hidden_sizes": (128, 128),
    "discriminator.learning_rate": 1e-3,
    "discriminator.updates": 2,
    "discriminator.gradient_penalty": 0.5,
}
"""The defaults that --learner sac changes in every environment."""
STEPS_PER_DIMENSION = 3000
"""SAC's default number of environment steps per observation dimension and action dimension."""
MIN_STEPS = 30_000
MAX_STEPS = 200_000
OFF_POLICY_PENDULUM_OVERRIDES = {
    "steps": 4000,
    "eval_interval": 100,
    "num_envs": 4,
    "gamma": 0.97,
    "sac.steps_per_update": 0.25,
}
# gymnasium is far slower than the compiled Pendulum, so it gets fewer and smaller evaluations.
GYMNASIUM_EVAL_EPISODES = 5
GYMNASIUM_EVAL_COUNT = 20


@dataclass(frozen=True)
class GAILConfig(RunConfig):
    """Train a policy with GAIL, from demonstrations alone."""

    num_envs: Count = 16
    """The number of parallel environments."""
    rollout_steps: Count = 32
    """T: the number of steps of each environment in an iteration."""
    policy_interval: Count = 1
    """M: the policy is updated in every M-th iteration."""
    epochs: Count = 8
    """L: the number of passes over the rollout in each policy update."""
    gamma: Fraction = 0.97
    """The discount factor: the weight of a reward that comes one step later."""
    gae_lambda: Fraction = 0.85
    """The GAE lambda. Near 0, advantages rely on the critic; near 1, on the observed rewards."""
    hidden_sizes: tuple[Count, ...] = (64, 64)
    """The sizes of each network's hidden layers."""
    max_episode_steps: Count | None = None
    """A time limit in steps for training episodes, shorter than the environment's default."""
    absorbing: bool = True
    """Learn the reward of an absorbing state after termination, to remove the survival bias."""
    learner: Literal["ppo", "trpo", "sac"] = "ppo"
    """The RL algorithm, which also selects the other defaults. Outside Pendulum, SAC by default."""
    ppo: PPOConfig = field(default_factory=PPOConfig)
    trpo: TRPOConfig = field(default_factory=TRPOConfig)
    sac: OffPolicyConfig = field(default_factory=OffPolicyConfig)
    discriminator: DiscriminatorConfig = field(default_factory=DiscriminatorConfig)

    @classmethod
    def get_defaults(cls, env: str, learner: str | None = None) -> Self:
        config = apply_overrides(cls(env=env), {"learner": learner} if learner else {})
        if parse_environment_name(env)[0] == pendulum.NAME:
            if learner in ("ppo", None) and cls is GAILConfig:  # a later lab has its own length
                return apply_overrides(config, {"steps": PENDULUM_STEPS})
            if learner != "sac":
                return config
            return apply_overrides(config, OFF_POLICY_OVERRIDES | OFF_POLICY_PENDULUM_OVERRIDES)

        config = apply_overrides(config, {"eval_episodes": GYMNASIUM_EVAL_EPISODES})
        if learner in ("sac", None):
            environment = make_environment(env, num_envs=1, seed=0)
            dimension_count = environment.observation_size + len(environment.action_low)
            steps = min(max(STEPS_PER_DIMENSION * dimension_count, MIN_STEPS), MAX_STEPS)
            config = apply_overrides(config, OFF_POLICY_OVERRIDES | {"steps": steps})
        elif env in ROBOT_SETTINGS:
            config = apply_overrides(config, ROBOT_SETTINGS[env] | {"steps": ROBOT_STEPS[env]})
        return apply_overrides(config, {"eval_interval": config.steps // GYMNASIUM_EVAL_COUNT})
