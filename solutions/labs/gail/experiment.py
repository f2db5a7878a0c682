"""Compares behavioural cloning with GAIL, from 1, 3 and 10 demonstrations, on your own pendulum."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

import run_gail
from common.backend import tf
from common.demonstrations import Demonstrations, load_demonstrations
from common.environments import pendulum, sample_training_seed
from common.exercises import relying_on
from common.learning.actor_critic import ActorCritic
from common.learning.cloning import CloningConfig, clone
from common.learning.config import GAILConfig
from common.learning.evaluation import EVAL_SEED, Evaluator
from common.learning.networks import Statistics
from common.own_runs import derive_student_seed
from common.reporting.colors import COLORS
from common.reporting.records import Iteration, PolicyReport, Snapshot
from common.reporting.run import Run
from common.settings import NonNegativeInt, apply_overrides, run_script

from .variant import (
    MixedPendulum,
    create_initial_kernel,
    create_mixing_matrix,
    select_student_demonstrations,
)

TASK_NAME = "own_experiment"
TRAINING_STEPS = 32_768
EPISODE_COUNTS = (1, 3, 10)
LINE_STYLES = {"cloning": "-.", "GAIL": "-"}


@dataclass(frozen=True)
class Config:
    """Compare cloning with GAIL on your own pendulum, and save the results for your submission."""

    student: str
    """Your student id, which determines your pendulum variant and your demonstrations."""
    seed: NonNegativeInt = 0
    """The training seed. It does not affect your pendulum variant. You submit the latest run."""
    out: Path | None = None
    """The output directory for the plot and curves. The default is a new directory under runs/."""
    live_plot: bool = True
    eager: bool = False
    """Run eagerly, so that breakpoints and `print` work in every function. This is far slower."""


class ExperimentRun(Run):
    styles = {
        f"{method} from {episode_count}": {"color": colour, "linestyle": line_style}
        for episode_count, colour in zip(EPISODE_COUNTS, COLORS, strict=False)
        for method, line_style in LINE_STYLES.items()
    }

    def make_evaluator(self) -> Evaluator:
        mixing_matrix = create_mixing_matrix(self.config.student or "")
        env = MixedPendulum(mixing_matrix, self.config.eval_episodes, EVAL_SEED)
        return Evaluator(self.policy, env)

    def hand_in_name(self) -> str:
        return TASK_NAME

    def make_snapshot(self) -> Snapshot:
        title = f"Your pendulum, {self.label}"
        return super().make_snapshot()._replace(title=title, output_labels=None)

    def print_summary(self, snapshot: Snapshot) -> None:
        print(f"{self.label}: test return {self.curve[-1]['mean_return']:.0f}")


def _assign_student_kernel(agent: ActorCritic, student: str, label: str) -> None:
    """Set the kernel of the actor's second dense layer to its initial value for `student`.

    That layer has index 2, after the rescaling layer and the first dense layer.
    """
    kernel = agent.actor.layers[2].kernel
    kernel.assign(create_initial_kernel(student, label, kernel.shape[0]))


def _compute_squared_error(expert_actions: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(tf.math.squared_difference(expert_actions, actions))


def _compare_methods(
    run: Run, config: GAILConfig, student: str, demonstrations: Demonstrations, episode_count: int
) -> None:
    """Train one policy by cloning and one by GAIL, with the same architecture and episodes."""
    rng = np.random.default_rng([config.seed, episode_count])
    mixing_matrix = create_mixing_matrix(student)
    env = MixedPendulum(mixing_matrix, config.num_envs, sample_training_seed(rng), staggered=True)

    label = f"cloning from {episode_count}"
    input_statistics = Statistics.from_rows(demonstrations.observations)
    agent = ActorCritic(env, input_statistics, config.hidden_sizes, rng)
    _assign_student_kernel(agent, student, label)
    clone(
        agent=agent,
        observations=demonstrations.observations,
        actions=demonstrations.actions,
        loss_function=_compute_squared_error,
        config=CloningConfig(),
        rng=rng,
    )
    # Cloning takes no environment steps, so its curve is a horizontal line between two points.
    endpoints = [Iteration(env_steps, PolicyReport()) for env_steps in (0, config.steps)]
    run.follow(endpoints, agent.policy, label=label)

    label = f"GAIL from {episode_count}"
    learner, discriminator = run_gail.initialise_models(env, demonstrations, config, rng)
    _assign_student_kernel(learner.agent, student, label)
    loop = run_gail.train(env, learner, discriminator, demonstrations, config, rng)
    run.follow(loop, learner.agent.policy, label=label)


def main(options: Config) -> None:
    student = options.student
    seed = derive_student_seed(student, options.seed)
    config = apply_overrides(GAILConfig(), vars(options) | {"seed": seed, "steps": TRAINING_STEPS})
    with relying_on(*run_gail.exercises()):
        all_demonstrations = load_demonstrations(None, pendulum.NAME)
        demonstrations_by_count = {
            episode_count: select_student_demonstrations(all_demonstrations, student, episode_count)
            for episode_count in EPISODE_COUNTS
        }
        with ExperimentRun("gail", config, all_demonstrations) as run:
            for episode_count, demonstrations in demonstrations_by_count.items():
                _compare_methods(run, config, student, demonstrations, episode_count)


if __name__ == "__main__":
    run_script(main, Config)
