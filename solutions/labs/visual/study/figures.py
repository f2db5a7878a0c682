"""Plots the visual study's figures. Trajectories and embeddings are plotted for seed 0 only."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from common.arrays import Array
from common.files import save_atomically
from common.learning.evaluation import Episodes
from common.studies.figures import draw_curves
from common.studies.trials import Curves

from ..trajectory_images import render_overview, render_trajectories
from .evaluator import MAX_EPISODE_STEPS
from .migrations import migrate_arrays

CURVE_PANELS = {
    "Against the control": ["wasserstein", "default", "fresh", "control"],
    "The ablations": ["default", "positive", "bonus", "flat", "no-anchor", "clipped", "study"],
}
PATH_SETTINGS = ["expert", "default", "positive", "flat", "study"]
EMBEDDING_SETTINGS = ["default", "positive", "flat", "study"]
CIRCLE_SETTINGS = ["infogail", "no-information", "no-code"]
PLOTTED_ROOM_COUNT = 7
ArraysBySetting = dict[str, dict[str, Array]]


def save_figures(results: dict[str, Curves], output_directory: Path) -> None:
    save_atomically(output_directory / "curves.png", _plot_learning_curves(results).savefig)
    for file_name, settings, plot_figure in (
        ("paths.png", PATH_SETTINGS, _plot_paths),
        ("embeddings.png", EMBEDDING_SETTINGS, _plot_embeddings),
        ("circles.png", CIRCLE_SETTINGS, _plot_circles),
    ):
        finished_settings = [setting for setting in settings if setting in results]
        if arrays_by_setting := _load_arrays(finished_settings, output_directory):
            save_atomically(output_directory / file_name, plot_figure(arrays_by_setting).savefig)


def _load_arrays(settings: list[str], output_directory: Path) -> ArraysBySetting:
    """Load the arrays of seed 0, keyed by setting name. Settings with no array file are omitted."""
    arrays_by_setting = {}
    for setting in settings:
        path = output_directory / f"curves/{setting}_0.npz"
        if path.exists():
            with np.load(path) as archive:
                arrays_by_setting[setting] = migrate_arrays(dict(archive))
    return arrays_by_setting


def _to_episodes(arrays: dict[str, Array]) -> Episodes:
    return Episodes(*(arrays[field] for field in Episodes._fields))


def _plot_learning_curves(results: dict[str, Curves]) -> Figure:
    figure = Figure((12, 3.8), layout="constrained")
    for axes, (title, settings) in zip(figure.subplots(1, 2), CURVE_PANELS.items(), strict=True):
        if curves := {setting: results[setting] for setting in settings if setting in results}:
            draw_curves(axes, title, curves)
            axes.set(ylim=(-0.03, 1.05), xlabel="environment steps")
            axes.set_ylabel(f"share that arrive within {MAX_EPISODE_STEPS} steps")
            axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return figure


def _plot_paths(arrays_by_setting: ArraysBySetting) -> Figure:
    figure = Figure((10, 1.45 * len(arrays_by_setting)), layout="constrained")
    subplots = figure.subplots(len(arrays_by_setting), 1, squeeze=False)[:, 0]
    for axes, (setting, arrays) in zip(subplots, arrays_by_setting.items(), strict=True):
        episodes = _to_episodes(arrays)
        images = [render_trajectories(episodes, [index]) for index in range(PLOTTED_ROOM_COUNT)]
        axes.imshow(np.hstack(images))
        axes.set(ylabel=setting, xticks=[], yticks=[])
    return figure


def _plot_embeddings(arrays_by_setting: ArraysBySetting) -> Figure:
    figure = Figure((1 + 2.8 * len(arrays_by_setting), 3.2), layout="constrained")
    subplots = figure.subplots(1, len(arrays_by_setting), squeeze=False)[0]
    for axes, (setting, arrays) in zip(subplots, arrays_by_setting.items(), strict=True):
        points = TSNE(random_state=0, max_iter=500).fit_transform(arrays["features"].astype(float))
        angles = np.degrees(arrays["headings"].astype(float))
        scatter = axes.scatter(*points.T, c=angles, s=9, cmap="twilight", vmin=-180, vmax=180)
        axes.set(title=setting, xticks=[], yticks=[], facecolor="#eef3e8")
    colorbar = figure.colorbar(scatter, ax=subplots, label="heading to the goal")
    colorbar.set_ticks([-180, -90, 0, 90, 180], labels=["left", "up", "right", "down", "left"])
    return figure


def _plot_circles(arrays_by_setting: ArraysBySetting) -> Figure:
    figure = Figure((2.8 * len(arrays_by_setting), 3), layout="constrained")
    subplots = figure.subplots(1, len(arrays_by_setting), squeeze=False)[0]
    for axes, (setting, arrays) in zip(subplots, arrays_by_setting.items(), strict=True):
        axes.imshow(render_overview("Circles", _to_episodes(arrays), int(arrays["codes"])))
        axes.set(title=setting, xticks=[], yticks=[])
    return figure
