"""Trains GAIL with the `imitation` package. `speed.py` runs it with the peer's own Python.

Usage: peer.py DEMONSTRATIONS.npy SETTINGS_AS_JSON. It prints one line of JSON.
"""

from __future__ import annotations

import json
import sys
import tempfile
import time
from typing import Any

import gymnasium
import numpy as np
import torch
from imitation.algorithms.adversarial.gail import GAIL
from imitation.data.types import Transitions
from imitation.policies.base import NormalizeFeaturesExtractor
from imitation.rewards.reward_nets import BasicRewardNet
from imitation.util import logger, networks
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv

DEFAULT_SETTINGS = {
    "env_options": {},
    "eval_interval": 2048,
    "eval_episodes": 100,
    "target_return": np.inf,
    "timeout": np.inf,
}


def make_vector_env(
    num_envs: int, env: str = "Pendulum-v1", use_processes: bool = False, horizon: int = 200
) -> VecEnv:
    factories = [lambda: gymnasium.make(env, max_episode_steps=horizon)] * num_envs
    return SubprocVecEnv(factories, "fork") if use_processes else DummyVecEnv(factories)


def build_trainer(expert_pairs: Any, settings: dict[str, Any], log_directory: str) -> GAIL:
    torch.set_num_threads(settings["threads"])
    vector_env = make_vector_env(settings["num_envs"], **settings["env_options"])
    policy_options = {"net_arch": settings["hidden_sizes"]}
    if settings["normalise_policy"]:
        policy_options["features_extractor_class"] = NormalizeFeaturesExtractor
    learner_class = SAC if "sac" in settings else PPO
    hyperparameters = settings["sac" if "sac" in settings else "ppo"]
    learner = learner_class(
        "MlpPolicy",
        vector_env,
        seed=settings["seed"],
        policy_kwargs=policy_options,
        **hyperparameters,
    )
    discriminator = BasicRewardNet(
        vector_env.observation_space,
        vector_env.action_space,
        hid_sizes=settings["hidden_sizes"],
        activation=getattr(torch.nn, settings["activation"]),
        normalize_input_layer=networks.RunningNorm,
    )
    observations, actions = np.hsplit(expert_pairs, vector_env.observation_space.shape)
    # `Transitions` requires the last three fields, but the discriminator does not read them.
    demonstrations = Transitions(
        obs=observations,
        acts=actions,
        infos=np.array([{}] * len(expert_pairs)),
        next_obs=observations,
        dones=np.zeros(len(expert_pairs), bool),
    )
    return GAIL(
        demonstrations=demonstrations,
        venv=vector_env,
        gen_algo=learner,
        reward_net=discriminator,
        allow_variable_horizon=True,
        log_dir=log_directory,
        custom_logger=logger.configure(log_directory, format_strs=[]),
        **settings["gail"],
    )


def evaluate_policy(learner: PPO | SAC, settings: dict[str, Any]) -> float:
    """Return the mean return of `learner`, from the initial states of gailkit's evaluation."""
    vector_env = make_vector_env(settings["eval_episodes"], **settings["env_options"])
    vector_env.seed(0)
    observations = vector_env.reset()
    mean_return = 0.0
    is_active = np.ones(vector_env.num_envs, bool)
    while is_active.any():
        actions, _ = learner.predict(observations, deterministic=True)
        observations, rewards, done, _ = vector_env.step(actions)
        mean_return += float(np.mean(rewards * is_active))
        is_active &= ~done
    return mean_return


def run_training(expert_pairs: Any, settings: dict[str, Any]) -> dict[str, Any]:
    """Train until the settings' `steps`, `timeout` (in seconds) or `target_return` is reached."""
    training_seconds = 0.0
    evaluation_seconds = 0.0
    steps = 0
    best_return = -np.inf
    with tempfile.TemporaryDirectory() as log_directory:
        trainer = build_trainer(expert_pairs, settings, log_directory)
        while (
            steps < settings["steps"]
            and best_return < settings["target_return"]
            and training_seconds < settings["timeout"]
        ):
            start_time = time.time()
            trainer.train(max(settings["eval_interval"], trainer.gen_train_timesteps))
            training_seconds += time.time() - start_time
            steps = trainer.gen_algo.num_timesteps
            if np.isfinite(settings["target_return"]):
                start_time = time.time()
                best_return = max(best_return, evaluate_policy(trainer.gen_algo, settings))
                evaluation_seconds += time.time() - start_time
    return {
        "steps": steps,
        "best_return": best_return,
        "training_seconds": training_seconds,
        "evaluation_seconds": evaluation_seconds,
        "end_time": time.time(),
    }


def main() -> None:
    settings = DEFAULT_SETTINGS | json.loads(sys.argv[2])
    print(json.dumps(run_training(np.load(sys.argv[1]), settings)))


if __name__ == "__main__":
    main()
