"""The tuned hyperparameters of on-policy GAIL for the MuJoCo robots."""

from typing import Any

ANT_SETTINGS = {
    "num_envs": 32,
    "rollout_steps": 44,
    "max_episode_steps": 200,  # A flipped Ant does not terminate, and would waste 1,000 steps.
    "eval_episodes": 5,
    "gamma": 0.93,
    "gae_lambda": 0.5,
    "hidden_sizes": (128, 128),
    "ppo.learning_rate": 5e-4,
    "ppo.minibatch_size": 176,
    "ppo.clip_range": 0.2,
    "ppo.ent_coef": 0.015,
    "discriminator.learning_rate": 1e-3,
    "discriminator.updates": 12,
    "discriminator.batch_size": 256,
    "discriminator.gradient_penalty": 1.5,
}
CHEETAH_SETTINGS = ANT_SETTINGS | {
    "max_episode_steps": 500,
    "gae_lambda": 0.7,
    "ppo.learning_rate": 7e-4,
    "ppo.ent_coef": 0.0,
    "discriminator.gradient_penalty": 0.8,
}
WALKER_SETTINGS = ANT_SETTINGS | {
    "num_envs": 16,
    "rollout_steps": 128,
    "max_episode_steps": 500,
    "gamma": 0.985,  # With a lower gamma, a biped accelerates too fast and falls.
    "gae_lambda": 0.9,
    "ppo.minibatch_size": 128,
    "ppo.ent_coef": 0.0,
    "discriminator.gradient_penalty": 0.15,  # A much larger penalty rewards standing still.
}
HOPPER_SETTINGS = WALKER_SETTINGS | {
    "rollout_steps": 64,
    "gamma": 0.98,
    "gae_lambda": 0.85,
    "discriminator.gradient_penalty": 0.5,
}
HUMANOID_SETTINGS = WALKER_SETTINGS | {
    "num_envs": 32,
    "rollout_steps": 64,
    "gamma": 0.97,
    "gae_lambda": 0.7,
    "ppo.minibatch_size": 256,
    "discriminator.gradient_penalty": 4,
}
ROBOT_SETTINGS: dict[str, dict[str, Any]] = {
    "Hopper": HOPPER_SETTINGS,
    "Walker2d": WALKER_SETTINGS,
    "HalfCheetah": CHEETAH_SETTINGS,
    "Ant": ANT_SETTINGS,
    "Humanoid": HUMANOID_SETTINGS,
}
ROBOT_STEPS = {
    "Hopper": 400_000,
    "Walker2d": 1_000_000,
    "HalfCheetah": 500_000,
    "Ant": 1_000_000,
    "Humanoid": 3_000_000,
}
"""The environment steps needed to learn from a random initialization, keyed by robot name."""
