"""`gailkit expert`: trains an expert with SAC on the true reward, and records demonstrations."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import numpy as np
import tyro
from rich.progress import Progress

from common.arrays import Array
from common.demonstrations.experts import save_episodes
from common.environments import make_environment, training_environment
from common.errors import KitError
from common.files import save_atomically
from common.learning.config import SACConfig
from common.learning.discrete import get_sac_class
from common.learning.evaluation import RECORDING_SEED, SELECTION_SEED, Evaluator
from common.learning.networks import Statistics
from common.learning.replay import ReplayBuffer
from common.learning.sac import SAC
from common.learning.saved_policies import build_export_policy
from common.reporting.run import defer_interrupt
from common.resuming import open_resumable_directory
from common.settings import Count, Fraction, NonNegativeInt
from gailkit.checkpoints import PolicySnapshot, load_checkpoint, save_checkpoint

DEMONSTRATIONS_FILE = "expert_traj.npy"
POLICY_FILE = "policy.keras"
OUTPUT_FILES = (DEMONSTRATIONS_FILE, "expert_traj.json", POLICY_FILE)
CHECKPOINT_FILE = "checkpoint.npz"
CHECKPOINT_COUNT = 20


@dataclass(frozen=True)
class ExpertSACConfig(SACConfig):
    """The hyperparameters of soft actor-critic."""

    backup_entropy: Annotated[bool, tyro.conf.arg(help_behavior_hint="")] = True
    """Omit the future entropy from the Q-targets."""
    hidden_sizes: tuple[Count, ...] = (256, 256)
    """The sizes of each network's hidden layers."""
    gamma: Fraction = 0.99
    """The discount factor."""


@dataclass(frozen=True)
class ExpertConfig:
    """Train an expert with SAC on the true reward, and record demonstrations."""

    env: tyro.conf.Positional[str]
    """An environment id that gymnasium.make accepts, such as Pendulum-v1."""
    seed: NonNegativeInt = 0
    """The same seed gives the same expert on one machine."""
    steps: Count = 40_000
    """The number of environment steps to train for. The default suits Pendulum."""
    episodes: Count = 50
    """The number of episodes to record."""
    num_envs: Count = 8
    """The number of parallel environments."""
    out: Path | None = None
    """The output directory. By default, a new one under runs/. Pass it again to resume."""
    sac: ExpertSACConfig = field(default_factory=ExpertSACConfig)


def create_expert(config: ExpertConfig) -> None:
    """Train a SAC policy, and record demonstrations with the weights of its best checkpoint.

    Ctrl-C stops the training early, and the demonstrations are still recorded.
    """
    sac = _build_sac(config)
    evaluator = Evaluator(sac.policy, make_environment(config.env, config.episodes, SELECTION_SEED))
    if config.out:
        _validate_output_directory(config.out)
    settings = dataclasses.asdict(config)
    with open_resumable_directory(
        config.out, "expert", OUTPUT_FILES, settings, mutable_keys=["steps"]
    ) as output_directory:
        observation_size = sac.environment.observation_size
        buffer = ReplayBuffer(config.sac.buffer_size, observation_size, sac.action_size)
        checkpoint_path = output_directory / CHECKPOINT_FILE
        best_weights = _train_expert(sac, buffer, evaluator, config.steps, checkpoint_path)
        sac.policy.set_weights(best_weights)
        _record_demonstrations(sac, evaluator, config, buffer.step_count, output_directory)


def run_training_step(sac: SAC, buffer: ReplayBuffer) -> None:
    """Add one transition from each environment to `buffer`, and update `sac`.

    The first `learning_starts` environment steps use random actions and skip the update.
    """
    config = sac.config
    is_warmup = buffer.step_count < config.learning_starts
    buffer.add(sac.collect_transitions(use_random_actions=is_warmup))
    if not is_warmup:
        update_count = max(1, int(sac.environment.num_envs / config.steps_per_update))
        sac.update(buffer.sample((update_count, config.batch_size), sac.rng))


def _build_sac(config: ExpertConfig) -> SAC:
    rng = np.random.default_rng(config.seed)
    environment = training_environment(config.env, config.num_envs, rng)
    statistics = Statistics.neutral(environment.observation_size)
    sac_class = get_sac_class(environment)
    sac_config = config.sac
    return sac_class(
        environment, statistics, sac_config.hidden_sizes, sac_config.gamma, sac_config, rng
    )


def _validate_output_directory(output_directory: Path) -> None:
    has_demonstrations = (output_directory / DEMONSTRATIONS_FILE).exists()
    if has_demonstrations and not (output_directory / CHECKPOINT_FILE).exists():
        raise KitError(
            f"{output_directory} already holds {DEMONSTRATIONS_FILE}, and has no {CHECKPOINT_FILE} "
            "to resume from. Choose another --out."
        )


def _train_expert(
    sac: SAC, buffer: ReplayBuffer, evaluator: Evaluator, total_steps: int, checkpoint_path: Path
) -> list[Array]:
    """Train until `total_steps` environment steps, resuming from `checkpoint_path` if it exists.

    Return the policy weights of the checkpoint with the highest mean evaluation return.
    """
    if checkpoint_path.exists():
        best_policy = load_checkpoint(checkpoint_path, sac, buffer)
    else:
        best_policy = PolicySnapshot(sac.policy.get_weights(), mean_return=-np.inf)

    with defer_interrupt() as interrupted, Progress() as progress_bar:
        progress_task = progress_bar.add_task("SAC", total=total_steps, completed=buffer.step_count)
        for checkpoint_step in np.linspace(0, total_steps, CHECKPOINT_COUNT + 1)[1:]:
            if checkpoint_step <= buffer.step_count or interrupted.is_set():
                continue
            while buffer.step_count < checkpoint_step and not interrupted.is_set():
                run_training_step(sac, buffer)
                progress_bar.update(progress_task, completed=buffer.step_count)
            mean_return = evaluator.evaluate(SELECTION_SEED).returns.mean()
            if mean_return > best_policy.mean_return:
                best_policy = PolicySnapshot(sac.policy.get_weights(), mean_return)
            returns_text = f"{mean_return:.0f}, best {best_policy.mean_return:.0f}"
            print(f"{buffer.step_count:,} steps: {returns_text}", flush=True)
            save_checkpoint(checkpoint_path, sac, buffer, best_policy)
    return best_policy.weights


def _record_demonstrations(
    sac: SAC, evaluator: Evaluator, config: ExpertConfig, step_count: int, output_directory: Path
) -> None:
    policy = build_export_policy(sac.policy, sac.environment)
    save_atomically(output_directory / POLICY_FILE, policy.save)
    episodes = evaluator.evaluate(RECORDING_SEED)
    metadata = {"env": config.env, "seed": config.seed, "steps": step_count}
    save_episodes(output_directory / DEMONSTRATIONS_FILE, episodes, sac.environment, **metadata)
    mean_return = episodes.returns.mean()
    print(
        f"Recorded {config.episodes} episodes, mean return {mean_return:.2f}, in {output_directory}"
    )
