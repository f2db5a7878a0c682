"""Cloning against GAIL, from 1, 3 and 10 demonstrations, on a pendulum of your own."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

import run_gail
from common.backend import tf
from common.demonstrations import Demonstrations, load_demonstrations
from common.environments import pendulum, training_seed
from common.exercises import relying_on
from common.learning.actor_critic import ActorCritic
from common.learning.cloning import CloningConfig, clone
from common.learning.config import GAILConfig
from common.learning.evaluation import EVAL_SEED, Evaluator
from common.learning.networks import Statistics
from common.own_runs import own_seed
from common.reporting.figure import COLOURS
from common.reporting.records import Iteration, PolicyReport, Snapshot
from common.reporting.run import Run
from common.settings import Natural, changed, run_script

from .variant import MixedPendulum, first_kernel, mixing_of, own_demonstrations

TASK, STEPS = "own_experiment", 32_768
EPISODES = (1, 3, 10)


@dataclass(frozen=True)
class Config:
    """Compare cloning with GAIL on your own pendulum, and keep the results for your hand-in."""

    student: str
    """Your id in the course. It decides your pendulum and your demonstrations."""
    seed: Natural = 0
    """Another one trains again, on the same pendulum. The last run is the one that you hand in."""
    out: Path | None = None
    """The folder for the plot and the curves. By default a new one under runs/."""
    live_plot: bool = True
    eager: bool = False
    """Run line by line, so that breakpoints and prints work everywhere. Far slower."""


class ExperimentRun(Run):
    styles = {
        f"{method} from {count}": {"color": colour, "linestyle": line}
        for count, colour in zip(EPISODES, COLOURS, strict=False)
        for method, line in {"cloning": "-.", "GAIL": "-"}.items()
    }

    def make_evaluator(self) -> Evaluator:
        mixing = mixing_of(self.config.student or "")
        return Evaluator(self.policy, MixedPendulum(mixing, self.config.eval_episodes, EVAL_SEED))

    def hand_in_name(self) -> str:
        return TASK

    def snapshot(self) -> Snapshot:
        title = f"Your pendulum, {self.label}"
        return super().snapshot()._replace(title=title, output_labels=None)

    def summarise(self, snapshot: Snapshot) -> None:
        print(f"{self.label}: test return {self.curve[-1]['mean_return']:.0f}")


def make_own(agent: ActorCritic, student: str, label: str) -> None:
    kernel = agent.actor.layers[2].kernel  # after the rescaling and the first dense layer
    kernel.assign(first_kernel(student, label, kernel.shape[0]))


def squared_error(expert_actions: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(tf.math.squared_difference(expert_actions, actions))


def compare(run: Run, config: GAILConfig, student: str, shown: Demonstrations, count: int) -> None:
    """Both methods, with the same network and the same `count` episodes."""
    random = np.random.default_rng([config.seed, count])
    environment = MixedPendulum(mixing_of(student), config.num_envs, training_seed(random), True)

    label = f"cloning from {count}"
    agent = ActorCritic(environment, Statistics.of(shown.observations), config.hidden_sizes, random)
    make_own(agent, student, label)
    clone(agent, shown.observations, shown.actions, squared_error, CloningConfig(), random)
    level = [Iteration(steps, PolicyReport()) for steps in (0, config.steps)]  # it takes no steps
    run.follow(level, agent.policy, label=label)

    label = f"GAIL from {count}"
    learner, discriminator = run_gail.initialise(environment, shown, config, random)
    make_own(learner.agent, student, label)
    training = run_gail.train(environment, learner, discriminator, shown, config, random)
    run.follow(training, learner.agent.policy, label=label)


def main(options: Config) -> None:
    student, seed = options.student, own_seed(options.student, options.seed)
    config = changed(GAILConfig(), vars(options) | {"seed": seed, "steps": STEPS})
    with relying_on(*run_gail.exercises()):
        every = load_demonstrations(None, pendulum.NAME)
        shown = {count: own_demonstrations(every, student, count) for count in EPISODES}
        with ExperimentRun("gail", config, every) as run:
            for count in EPISODES:
                compare(run, config, student, shown[count], count)


if __name__ == "__main__":
    run_script(main, Config)
