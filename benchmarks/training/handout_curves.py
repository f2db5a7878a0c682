"""Records the handout's learning curves: of the correct solution, and of two typical bugs."""

from __future__ import annotations

import json
import runpy
import tempfile
from pathlib import Path
from typing import Any

from common.backend import tf
from common.demonstrations import load_demonstrations
from common.environments import pendulum
from common.labs import KIT_ROOT
from common.learning.evaluation import EVAL_SEED, random_return
from tests.support.runs import read_curve

STEP_COUNT = 60_000
SEED_COUNT = 3


def record_curve(
    script: dict[str, Any], replacements: dict[str, Any], seed: int
) -> list[tuple[int, int]]:
    """Train with `seed`, and return the curve as (environment steps, mean return) points.

    `script` is the namespace of `run_gail.py`. `replacements` overrides its functions by name.
    """
    script["main"].__globals__.update(script | replacements)
    with tempfile.TemporaryDirectory() as directory:
        config = script["Config"](seed=seed, steps=STEP_COUNT, out=Path(directory), live_plot=False)
        script["main"](config)
        curve = read_curve(Path(directory))
    return [(int(point["env_steps"]), round(point["mean_return"])) for point in curve]


def main() -> None:
    script = runpy.run_path(str(KIT_ROOT / "solutions/run_gail.py"))

    def create_swapped_targets(batch_size: int) -> Any:
        return script["discriminator_targets"](batch_size)[::-1]

    def compute_detached_loss(targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        return script["discriminator_loss"](targets, tf.stop_gradient(logits))

    replacements_by_case: dict[str, dict[str, Any]] = {
        "right": {},
        "mismatched": {"discriminator_targets": create_swapped_targets},
        "no_gradient": {"discriminator_loss": compute_detached_loss},
    }
    curves = {}
    for case, replacements in replacements_by_case.items():
        curves[case] = [record_curve(script, replacements, seed) for seed in range(SEED_COUNT)]
    result = {
        "steps": STEP_COUNT,
        "expert": round(load_demonstrations(None, pendulum.NAME).mean_return or 0),
        "random": round(random_return(pendulum.Pendulum(100, EVAL_SEED), EVAL_SEED)),
        "cases": curves,
    }
    (KIT_ROOT / "solutions/labs/gail/curves.json").write_text(json.dumps(result) + "\n")


if __name__ == "__main__":
    main()
