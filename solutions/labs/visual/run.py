"""A `Run` in a navigation environment, which also draws the paths of its evaluation episodes."""

from __future__ import annotations

from PIL import Image

from common.arrays import Array
from common.backend import keras
from common.files import save_atomically
from common.learning.evaluation import EVAL_SEED, Evaluator
from common.reporting.records import Panel
from common.reporting.run import Run

from .codes import build_image_policy
from .episodes import (
    compute_policy_mode_accuracy,
    compute_success_mask,
    create_expert_policy,
    create_state_evaluator,
)
from .rooms import ENV_CLASSES, IMAGE_SIZE
from .trajectory_images import render_overview


class NavigationRun(Run):
    output_labels = {"title": "Wasserstein critic's score", "ylabel": "mean score"}

    @property
    def code_count(self) -> int:
        return int(self.policy.input_shape[1]) - IMAGE_SIZE

    def make_evaluator(self) -> Evaluator:
        self.eval_env = ENV_CLASSES[self.config.env](self.config.eval_episodes, EVAL_SEED)
        return create_state_evaluator(self.eval_env, self.policy, self.code_count)

    def make_panel(self) -> Panel:
        axes_properties = {"title": "Evaluation episodes", "xticks": [], "yticks": []}
        return Panel(self._render_paths(), axes_properties, imshow_options={})

    def export_policy(self) -> keras.Model:
        return build_image_policy(self.policy)

    def save_results(self) -> None:
        super().save_results()
        if not self.curve:
            return
        image = Image.fromarray(self._render_paths())
        save_atomically(self.output_directory / "paths.png", image.save)
        if self.config.env == "Circles":
            accuracy = compute_policy_mode_accuracy(self.episodes, self.code_count)
            print(f"The policy follows the circle that its code selects in {accuracy:.0%} of laps.")
        else:
            self._print_success_rate()

    def _render_paths(self) -> Array:
        return render_overview(self.config.env, self.episodes, self.code_count)

    def _print_success_rate(self) -> None:
        expert_policy = create_expert_policy(self.eval_env, EVAL_SEED)
        expert_episodes = create_state_evaluator(self.eval_env, expert_policy).evaluate(EVAL_SEED)
        success_rate = compute_success_mask(self.episodes).mean()
        print(
            f"In unseen rooms, {success_rate:.0%} of episodes reach the goal. "
            f"They last {self.episodes.lengths.mean():.1f} steps on average, and the expert's "
            f"{expert_episodes.lengths.mean():.1f}."
        )
