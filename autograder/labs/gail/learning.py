"""Helpers for the learning checks, which train on a pendulum with a rotated angle sensor."""

import numpy as np

from autograder.checks import Array, Crash, Curve, SubmissionRunner

GAIL_EXERCISES = [
    "discriminator_targets",
    "discriminator_loss",
    "imitation_reward",
    "discriminator_step",
    "gradient_penalty",
    "gae",
    "clipped_objective",
]


def sample_sensor_offset(rng: np.random.Generator) -> float:
    """Sample the angle sensor's offset in radians, large enough that pretrained weights fail."""
    return rng.uniform(np.pi / 2, 3 * np.pi / 2)


def list_checkpoint_steps(total_steps: int, checkpoint_count: int) -> list[int]:
    """Return `checkpoint_count` evenly spaced environment step counts, ending at `total_steps`."""
    return [total_steps * (index + 1) // checkpoint_count for index in range(checkpoint_count)]


def evaluate_checkpoints(
    student: SubmissionRunner, offset: float, checkpoints: list[Array], steps: list[int]
) -> Curve:
    """Evaluate the weights in `checkpoints`, in a process that runs none of the student's code."""
    evaluation = student.trusted.run("gail.evaluate", offset=offset, checkpoints=checkpoints)
    if not np.isfinite(evaluation["returns"]).all():
        raise Crash("Training did not produce a usable policy.")
    return Curve(steps=steps, **evaluation)
