"""The terminal output of a run: the progress bar and the summary."""

from __future__ import annotations

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from common.learning.evaluation import normalize_return
from common.reporting.records import Snapshot


def create_progress_bar(*, is_hidden: bool, is_transient: bool) -> Progress:
    return Progress(
        BarColumn(),
        MofNCompleteColumn(),
        "steps",
        TimeElapsedColumn(),
        "{task.description}",
        disable=is_hidden,
        transient=is_transient,
    )


def format_summary(snapshot: Snapshot, earlier_steps: int) -> str:
    """Return a summary of the last evaluation in `snapshot`.

    If `snapshot.label` is set, a heading adds the environment steps of pretraining
    (`earlier_steps`) and the mean return of the first evaluation.
    """
    returns = snapshot.curve["mean_return"]
    summary = f"Test return {returns[-1]:.0f} after {snapshot.curve['env_steps'][-1]:,} steps"
    expert_return = snapshot.expert_return
    if expert_return is not None and expert_return > snapshot.random_return:
        score = normalize_return(returns[-1], snapshot.random_return, expert_return)
        summary += f": {round(100 * score)}% of the way from random to the demonstrations"
    if not snapshot.label:
        return f"{summary}."
    heading = f"{snapshot.label}: {earlier_steps:,} steps beforehand, first test {returns[0]:.0f}."
    return f"{heading}\n  {summary}."
