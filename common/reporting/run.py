"""Drives a training loop: evaluates the policy, updates the plot and saves the results."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any

from common.arrays import Array
from common.backend import keras, tf
from common.demonstrations import Demonstrations
from common.environments import make_environment
from common.files import save_atomically
from common.interrupts import defer_interrupt
from common.learning.evaluation import EVAL_SEED, Evaluator, random_return
from common.learning.reports import Iteration
from common.learning.saved_policies import build_export_policy
from common.learning.selection import PolicySelector
from common.own_runs import save_run
from common.reporting.console import create_progress_bar, format_summary
from common.reporting.curves import (
    CURVE_FILE_NAME,
    CurvePoint,
    append_csv_row,
    compute_next_evaluation_step,
    make_curve_point,
    to_columns,
)
from common.reporting.live import LivePlot, is_in_notebook
from common.reporting.output_directory import CONFIG_FILE_NAME, create_output_directory
from common.reporting.records import Panel, Snapshot
from common.reporting.submission import announce_saved_run, collect_run_arrays, format_run_name
from common.settings import RunConfig

__all__ = ["Run", "defer_interrupt"]
PLOT_FILE_NAME = "reward.png"
POLICY_FILE_NAME = "policy.keras"
RESULT_FILE_NAMES = (CURVE_FILE_NAME, PLOT_FILE_NAME, POLICY_FILE_NAME)


class Run:
    """A context manager for one run's output directory, learning curves and plot.

    A lab can override the public methods, for example `make_panel` to add an image to the plot.
    """

    output_labels: dict[str, Any] = {
        "title": "Discriminator's output",
        "ylabel": "mean D",
        "ylim": (0, 1),
    }
    styles: dict[str, dict[str, Any]] = {}
    """Matplotlib line styles, keyed by curve label. Other curves get a default style."""

    def __init__(self, lab: str, config: RunConfig, demonstrations: Demonstrations) -> None:
        self._start_time = time.monotonic()
        self.lab = lab
        self.config = config
        self.demonstrations = demonstrations
        self.output_directory = create_output_directory(
            requested_directory=config.out,
            name=lab,
            result_names=RESULT_FILE_NAMES,
            settings={"lab": lab, **dataclasses.asdict(config)},
        )
        self.curves: dict[str, list[CurvePoint]] = {}
        self.weights: dict[str, list[Array]] = {}
        """The policy's weights at its latest evaluation, keyed by curve label."""
        self._random_return: float | None = None
        print(*demonstrations.notes, sep="\n")

    def __enter__(self) -> Run:
        self._plot = LivePlot(self.output_directory / PLOT_FILE_NAME, self.config.live_plot)
        if self.config.eager:
            self._was_eager = tf.config.functions_run_eagerly()
            tf.config.run_functions_eagerly(True)
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if self.config.eager:
            tf.config.run_functions_eagerly(self._was_eager)
        has_results = any(self.curves.values())
        if has_results:
            print(f"Results are in {self.output_directory}")
            if error_type is None and self.config.student:
                self._save_for_submission(self.config.student)
        self._plot.close(wait_for_window=error_type is None)
        if not has_results:
            self._release_output_directory()

    def follow(
        self,
        training: Iterable[Iteration],
        policy: keras.Model,
        reward: Callable[[Array], Array] | None = None,
        label: str = "",
        earlier_steps: int = 0,
    ) -> None:
        """Run `training` to its end, and evaluate `policy` periodically.

        The last evaluated weights of `policy` are saved, even after Ctrl-C or an error. If a single
        training in an environment without termination has ended in a collapse, earlier ones are.

        To compare several trainings, call this method for each with a distinct `label`, and with
        the environment steps of its pretraining as `earlier_steps`. The trainings share the plot
        and `curve.csv`, and `policy.keras` holds the policy of the last training.
        """
        self.policy = policy
        self.reward = reward
        self.label = label
        self.earlier_steps = earlier_steps
        self.curves[label] = []
        self.evaluator = self.make_evaluator()
        self._selector = PolicySelector(self.demonstrations.observations)
        total_steps = self.config.steps
        progress_bar = create_progress_bar(
            is_hidden=is_in_notebook() or self.config.eager, is_transient=bool(label)
        )

        with ExitStack() as stack:
            interrupted = stack.enter_context(defer_interrupt())
            stack.callback(self.save_results)
            stack.enter_context(progress_bar)
            task_id = progress_bar.add_task("", total=total_steps)

            next_evaluation_step = 0
            for iteration in training:
                iteration.require_finite_metrics()
                env_steps = iteration.env_steps
                should_stop = interrupted.is_set()
                if env_steps >= next_evaluation_step or should_stop:
                    self._evaluate_policy(iteration)
                    next_evaluation_step = compute_next_evaluation_step(env_steps, self.config)
                    status = f"{label} test return {self.curve[-1]['mean_return']:.0f}".strip()
                    completed_steps = min(env_steps, total_steps)
                    progress_bar.update(task_id, completed=completed_steps, description=status)
                point_count = sum(map(len, self.curves.values()))
                self._plot.draw_frame_if_due(point_count, self.make_snapshot)
                if should_stop:
                    break
        if interrupted.is_set():
            raise KeyboardInterrupt

    @property
    def curve(self) -> list[CurvePoint]:
        """The curve of the latest call of `follow`."""
        return self.curves[self.label]

    def hand_in_name(self) -> str:
        """Return the name under which a run with `--student` is saved for submission."""
        return format_run_name(self.config)

    def make_evaluator(self) -> Evaluator:
        environment = make_environment(self.config.env, self.config.eval_episodes, EVAL_SEED)
        return Evaluator(self.policy, environment)

    def make_snapshot(self) -> Snapshot:
        if self._random_return is None:
            self._random_return = random_return(self.evaluator.environment, EVAL_SEED)
        columns_by_label = {label: to_columns(curve) for label, curve in self.curves.items()}
        current_columns = columns_by_label.pop(self.label)
        return Snapshot(
            title=f"{self.config.env}, seed {self.config.seed}",
            total_steps=self.config.steps,
            curve=current_columns,
            expert_return=self.demonstrations.mean_return,
            random_return=self._random_return,
            label=self.label,
            previous_curves=columns_by_label,
            output_labels=self.output_labels if self.reward else None,
            panel=self.make_panel(),
            styles=self.styles,
        )

    def make_panel(self) -> Panel | None:
        """Return an image to draw next to the discriminator's outputs, or None (the default)."""
        return None

    def export_policy(self) -> keras.Model:
        return build_export_policy(self.policy, self.evaluator.environment)

    def save_results(self) -> None:
        """Save the policy and the final plot, and print the summary."""
        if not self.curve:
            return
        last_steps = self.curve[-1]["env_steps"]
        selected = None
        if last_steps >= self.config.steps and self._has_comparable_observations():
            selected = self._selector.select_checkpoint()
        self.policy.set_weights(selected.weights if selected else self.weights[self.label])
        save_atomically(self.output_directory / POLICY_FILE_NAME, self.export_policy().save)
        snapshot = self.make_snapshot()
        self._plot.draw_frame(snapshot)
        self.save_extra_files()
        self._plot.wait_for_frame()
        self.print_summary(snapshot)
        if selected and selected.env_steps < last_steps:
            print(
                f"{POLICY_FILE_NAME} is the policy after {selected.env_steps:,} steps, whose "
                "states were much closer to the demonstrations than the last policy's."
            )

    def save_extra_files(self) -> None:
        """Write a lab's additional files to `output_directory`. There are none by default."""

    def print_summary(self, snapshot: Snapshot) -> None:
        print(format_summary(snapshot, self.earlier_steps))

    def _evaluate_policy(self, iteration: Iteration) -> None:
        """Evaluate the policy, and append the result to `curve` and to `curve.csv`."""
        self.episodes = self.evaluator.evaluate(EVAL_SEED)
        elapsed_seconds = time.monotonic() - self._start_time
        point = make_curve_point(iteration, self.episodes.returns, elapsed_seconds)
        row: dict[str, object] = dict(point)
        if self.label:
            row |= {"label": self.label, "earlier_steps": self.earlier_steps}
        append_csv_row(self.output_directory / CURVE_FILE_NAME, row)
        self.curve.append(point)
        self.weights[self.label] = self.policy.get_weights()
        if self._has_comparable_observations():
            observations = self.episodes.observations[self.episodes.active_mask]
            weights = self.weights[self.label]
            self._selector.add_checkpoint(iteration.env_steps, weights, observations)

    def _has_comparable_observations(self) -> bool:
        """Return whether the evaluation's observations alone show how well the policy imitates.

        They do not show an early termination, and a labelled training may have another task.
        """
        has_same_size = self.episodes.observations.shape[-1] == self.demonstrations.observation_size
        return has_same_size and not (self.label or self.evaluator.environment.can_terminate)

    def _save_for_submission(self, student: str) -> None:
        arrays = collect_run_arrays(self.output_directory, self.curves, self.weights)
        announce_saved_run(save_run(self.lab, self.hand_in_name(), student, arrays))

    def _release_output_directory(self) -> None:
        """Remove the files of a run without results, so that the same --out can be used again."""
        for name in (CONFIG_FILE_NAME, CURVE_FILE_NAME):
            (self.output_directory / name).unlink(missing_ok=True)
        if self.config.out is None:
            self.output_directory.rmdir()
