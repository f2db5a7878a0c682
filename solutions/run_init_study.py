"""Compares ways to pre-train a policy for GAIL, after a study by Yang, Yu and Zhu.

A start is a sequence of pre-training stages. Each stage trains the policy by one method on one
body, which is a variant of the environment, and passes the policy to the next stage. GAIL then
trains the policy on the standard body. All reinforcement learning uses the loop in run_gail.py,
with your functions from that file.

The exercises are at the end of the file.
"""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

import numpy as np
from typing_extensions import Self

import run_gail
from common.arrays import Array
from common.backend import tf
from common.demonstrations import Demonstrations
from common.demonstrations.experts import (
    find_demonstrations,
    require_expert,
    subsample_demonstrations,
)
from common.environments import RESIZABLE_ENVIRONMENTS, training_environment
from common.environments.base import Environment
from common.errors import KitError
from common.exercises import expect_shape, relying_on
from common.learning.absorbing import add_absorbing_state, compute_pair_statistics
from common.learning.actor_critic import ActorCritic
from common.learning.cloning import CloningConfig, clone
from common.learning.config import GAILConfig
from common.learning.fixed_reward import FixedReward
from common.learning.interfaces import RewardModel
from common.learning.networks import Statistics
from common.learning.ppo import PPO
from common.reporting.records import Iteration
from common.robot_settings import ROBOT_SETTINGS
from common.settings import Count, NonNegativeFloat, apply_overrides, run_script
from labs.gail.plots import PendulumRun
from labs.init.handover import (
    HandoverConfig,
    Policy,
    WarmUpLearner,
    estimate_exploration_std,
    expect_policy_and_steps,
)
from labs.init.noisy import NoisyEnvironment
from labs.init.stages import Stage, parse_stages

DEFAULT_STARTS = (
    "random",
    "reward",
    "cloning",
    "cloning@50",
    "cloning@75",
    "cloning@50+cloning@75",
    "gail@50",
    "gail@75",
    "gail@50+gail@75",
)
AgentAndLoop = tuple[ActorCritic, Iterator[Iteration]]


@dataclass(frozen=True)
class Config(GAILConfig):
    """Pre-train one policy for each of --starts, and then train each policy with GAIL."""

    env: str = "Pendulum-v1"
    """Pendulum-v1 or Ant. Ant has its own defaults, with cloning as the only start."""
    steps: Count = 32_768
    """The number of environment steps of the final GAIL stage."""
    learner: Literal["ppo", "trpo"] = "ppo"
    """The reinforcement learning algorithm that updates the policy."""
    starts: tuple[str, ...] = DEFAULT_STARTS
    """The pre-training sequences to compare, each a list of stages joined by +. A stage is random,
    reward, noisy, cloning or gail; the suffix @50 selects a body at 50% of the standard length."""
    stage_steps: Count = 32_768
    """The number of environment steps of each reward, noisy or gail stage."""
    pairs: Count | None = None
    """The number of demonstration pairs to subsample for each expert. If unset, all are used."""
    noise_std: NonNegativeFloat = 0.5
    """The standard deviation of the observation and action noise in a `noisy` stage."""
    handover: HandoverConfig = field(default_factory=HandoverConfig)
    cloning: CloningConfig = field(default_factory=CloningConfig)

    def __post_init__(self) -> None:
        if self.env not in RESIZABLE_ENVIRONMENTS:
            supported_names = " or ".join(RESIZABLE_ENVIRONMENTS)
            raise KitError(f"This lab runs on {supported_names}, not on {self.env}.")
        if not self.starts or len(set(self.starts)) < len(self.starts):
            raise KitError(
                f"--starts needs at least one start, and each only once; got {list(self.starts)}."
            )
        for start_spec in self.starts:
            for stage in parse_stages(start_spec, self.env):
                if stage.is_imitation:
                    require_expert(stage.env_name)

    @classmethod
    def get_defaults(cls, env: str, learner: str | None = None) -> Self:
        if env != "Ant":
            return cls(env=env)
        ant_config = cls(
            env=env,
            steps=394_240,
            stage_steps=394_240,
            starts=("cloning",),
            handover=HandoverConfig(max_std=0.4),
            cloning=CloningConfig(updates=8000, batch_size=256, learning_rate=3e-3),
        )
        return apply_overrides(ant_config, ROBOT_SETTINGS[env])


class Trainer:
    """Runs the pre-training stages and the final GAIL. No method modifies its `policy` argument."""

    def __init__(self, config: Config, rng: np.random.Generator) -> None:
        self.config = config
        self.rng = rng

    def get_demonstrations(self, env_name: str) -> Demonstrations:
        path = self.config.expert if env_name == self.config.env else None
        return subsample_demonstrations(find_demonstrations(path, env_name), self.config.pairs)

    def create_environment(self, env_name: str) -> Environment:
        config = self.config
        return training_environment(env_name, config.num_envs, self.rng, config.max_episode_steps)

    def pretrain_policy(self, start_spec: str) -> tuple[Policy, int]:
        """Run the stages of `start_spec`. Return the policy and the environment steps used."""
        stages = parse_stages(start_spec, self.config.env)
        untrained_policy = self.create_random_policy(self.get_expert_env_name(stages[0]))
        result = run_stages(untrained_policy, [partial(self.run_stage, stage) for stage in stages])
        return expect_policy_and_steps(result, "run_stages")

    def get_expert_env_name(self, stage: Stage) -> str:
        """Return the name of the environment whose demonstrations `stage` loads."""
        return stage.env_name if stage.is_imitation else self.config.env

    def run_stage(self, stage: Stage, policy: Policy) -> tuple[Policy, int]:
        if not isinstance(policy, Policy):
            raise KitError(f"run_stages must give a stage a Policy; got {type(policy).__name__}.")
        if stage.method == "random":
            return self.create_random_policy(self.config.env), 0
        if stage.method == "cloning":
            return self.clone_expert(policy, stage.env_name), 0

        env = self.create_environment(stage.env_name)
        if stage.method == "gail":
            reward_model = self.create_discriminator(stage.env_name, env)
        elif stage.method == "reward":
            reward_model = FixedReward(partial(self.compute_simple_reward, env.observation_size))
        else:
            env, reward_model = self.create_noisy_task(env, policy.inputs)
        demonstrations = self.get_demonstrations(self.get_expert_env_name(stage))
        steps = self.config.stage_steps
        agent, loop = self.create_training_loop(policy, env, reward_model, demonstrations, steps)
        for iteration in loop:
            iteration.require_finite_metrics()
        return Policy.from_agent(agent), iteration.env_steps

    def create_random_policy(self, env_name: str) -> Policy:
        """Return an untrained policy, with input statistics from `env_name`'s demonstrations."""
        input_statistics = Statistics.from_rows(self.get_demonstrations(env_name).observations)
        env = self.create_environment(env_name)
        agent = ActorCritic(env, input_statistics, self.config.hidden_sizes, self.rng)
        return Policy.from_agent(agent)

    def clone_expert(self, policy: Policy, env_name: str) -> Policy:
        def compute_loss(expert_actions: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
            return expect_shape(cloning_loss(expert_actions, actions), (), "cloning_loss")

        env = self.create_environment(env_name)
        agent = policy.create_agent(env, self.config.hidden_sizes, self.rng)
        demonstrations = self.get_demonstrations(env_name)
        clone(
            agent=agent,
            observations=demonstrations.observations,
            actions=demonstrations.actions,
            loss_function=compute_loss,
            config=self.config.cloning,
            rng=self.rng,
        )
        return Policy.from_agent(agent)

    def create_discriminator(self, env_name: str, env: Environment) -> RewardModel:
        demonstrations = self.get_demonstrations(env_name)
        pair_statistics = compute_pair_statistics(demonstrations, env)
        discriminator = run_gail.Discriminator(pair_statistics, self.config, self.rng)
        return add_absorbing_state(discriminator, env, demonstrations, self.config)

    def compute_simple_reward(self, observation_size: int, pairs: Array) -> Array:
        reward_function = speed_reward if self.config.env == "Ant" else height_reward
        rewards = reward_function(pairs[..., :observation_size].copy())
        return np.asarray(expect_shape(rewards, pairs.shape[:-1], reward_function.__name__))

    def create_noisy_task(
        self, base_env: Environment, input_statistics: Statistics
    ) -> tuple[Environment, RewardModel]:
        """Return `base_env` wrapped with noise, and a reward model that gives its true reward.

        Yang, Yu and Zhu used this combination as a simple pre-training task.
        """
        env = NoisyEnvironment(
            base_env=base_env,
            noise_scale=self.config.noise_std,
            observation_std=input_statistics.std,
            reward_buffer_size=self.config.rollout_steps,
            rng=self.rng,
        )
        return env, FixedReward(lambda _: env.latest_rewards.numpy())

    def create_training_loop(
        self,
        policy: Policy,
        env: Environment,
        reward_model: RewardModel,
        demonstrations: Demonstrations,
        steps: int,
    ) -> AgentAndLoop:
        """Return an agent initialised from `policy`, and a lazy loop that trains it for `steps`."""
        config = dataclasses.replace(self.config, steps=steps)
        agent = policy.create_agent(env, config.hidden_sizes, self.rng)
        base_learner = run_gail.create_policy_learner(agent, config, self.rng)
        exploration_std = config.handover.max_std
        if not isinstance(reward_model, FixedReward):
            exploration_std = estimate_exploration_std(agent, demonstrations, config.handover)
        critic_learner = PPO(agent, config.ppo, self.rng, objective=None)
        learner = WarmUpLearner(base_learner, critic_learner, exploration_std, config.handover)
        return agent, run_gail.train(env, learner, reward_model, demonstrations, config, self.rng)

    def create_final_stage(self, policy: Policy) -> tuple[RewardModel, AgentAndLoop]:
        """Return the reward model, agent and training loop for GAIL on the standard environment.

        The agent is initialised from the pre-trained `policy`.
        """
        env = self.create_environment(self.config.env)
        demonstrations = self.get_demonstrations(self.config.env)
        reward_model = self.create_discriminator(self.config.env, env)
        steps = self.config.steps
        agent, loop = self.create_training_loop(policy, env, reward_model, demonstrations, steps)
        return reward_model, (agent, loop)


def main(config: Config) -> None:
    """Pre-train and run GAIL for each of `config.starts`, and plot all the learning curves."""
    with relying_on(*run_gail.exercises(), cloning_loss, height_reward, speed_reward, run_stages):
        demonstrations = Trainer(config, np.random.default_rng()).get_demonstrations(config.env)
        with PendulumRun("init", config, demonstrations) as run:
            for start_spec in config.starts:
                trainer = Trainer(config, np.random.default_rng(config.seed))
                policy, pretraining_steps = trainer.pretrain_policy(start_spec)
                reward_model, (agent, loop) = trainer.create_final_stage(policy)
                run.follow(loop, agent.policy, reward_model.reward, start_spec, pretraining_steps)


def cloning_loss(expert_actions: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
    """Return the squared distance between expert and policy actions, averaged over the batch.

    Both arguments have shape (batch, action size). The result is a scalar. Use TensorFlow
    operations. Hint: the two axes are not treated alike.
    """
    ### BEGIN SOLUTION
    squared_distances = tf.reduce_sum(tf.square(actions - expert_actions), axis=1)
    return tf.reduce_mean(squared_distances)
    ### END SOLUTION


def height_reward(observations: Array) -> Array:
    """Return the height of the pendulum's tip as a reward: 0 when hanging, and 1 when upright.

    `observations` is a NumPy array of shape (..., 3), with any leading axes. The result is (...).
    """
    ### BEGIN SOLUTION
    heights: Array = (1 + observations[..., 0]) / 2
    return heights
    ### END SOLUTION


def speed_reward(observations: Array) -> Array:
    """Return the velocity of the Ant's torso along x as a reward. It is negative going backwards.

    `observations` is a NumPy array of shape (..., 27), with any leading axes. The result is (...).
    Hint: the handout lists the entries of an observation.
    """
    ### BEGIN SOLUTION
    return observations[..., 13]
    ### END SOLUTION


def run_stages(
    policy: Policy, stages: Sequence[Callable[[Policy], tuple[Policy, int]]]
) -> tuple[Policy, int]:
    """Pass `policy` through `stages` in order. Return the final policy and the total step count.

    A stage is a function that takes a policy, and returns a new policy and the environment steps
    that it used. It may run for minutes, so call each stage once. `stages` may be empty.
    """
    ### BEGIN SOLUTION
    total_steps = 0
    for stage in stages:
        policy, steps = stage(policy)
        total_steps += steps
    return policy, total_steps
    ### END SOLUTION


if __name__ == "__main__":
    run_script(main, Config)
