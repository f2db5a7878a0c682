"""Grades `own_experiment` as all-or-nothing, so that a partly copied run earns no points."""

import numpy as np
import pytest

from autograder.checks import NeedsPerson

from .learning import GAIL_EXERCISES

pytestmark = pytest.mark.task("own_experiment")

DEMONSTRATION_COUNTS = {
    f"{method} from {count}": count for count in (1, 3, 10) for method in ("cloning", "GAIL")
}
"""The number of demonstration episodes that each policy is trained on, keyed by policy label."""
MIN_COSINE_SIMILARITY = 0.15
"""The minimum cosine similarity between a trained kernel and the student's initial kernel.

For unrelated kernels, the similarity has mean 0 and standard deviation 1 / 64.
"""
MAX_CLONING_ERROR = 0.5
"""The maximum normalised error of a cloned policy on its demonstrations.

The normalised error is the mean squared error divided by the variance of the expert actions.
"""


def verify_policy(student, run, expected_shapes, label):
    """Validate the weights of the policy `label`, and return (measured return, claimed return)."""
    missing = np.zeros(0)
    weights = [
        run.arrays.get(f"weights/{label}/{index}", missing) for index in range(len(expected_shapes))
    ]
    curve = run.arrays.get(f"curve/{label}", missing)
    assert curve.size and [list(array.shape) for array in weights] == expected_shapes, (
        f"The run lacks {label}, or its network is not the released one."
    )
    weights = [array.astype(np.float32) for array in weights]
    assert all(np.isfinite(array).all() for array in weights), f"{label} has weights that are NaN."
    evaluation = student.trusted.run(
        "gail.probe_experiment.play",
        student=run.student,
        label=label,
        count=DEMONSTRATION_COUNTS[label],
        weights=weights,
    )
    assert evaluation["kinship"] > MIN_COSINE_SIMILARITY, (
        f"{label} was not trained for the id in its file."
    )
    if "GAIL" not in label:
        assert evaluation["error"] < MAX_CLONING_ERROR, f"{label} has not been trained."
    return evaluation["return"], float(curve.flat[-1])


def test_run_is_authentic_and_gail_reaches_score_threshold(student, earned, limits):
    run = student.runs["own_experiment"]
    course = student.trusted.run("gail.probe_experiment.course")
    if run.course_seed != course["seed"]:
        raise NeedsPerson("The run was made with another release's seed. A person will look.")
    returns = {
        label: verify_policy(student, run, course["shapes"], label)
        for label in DEMONSTRATION_COUNTS
    }
    best_return = max(measured for label, (measured, _) in returns.items() if "GAIL" in label)
    best_score = (best_return - course["random"]) / (course["expert"] - course["random"])
    has_learned = best_score >= limits["level"]

    for label, (measured, claimed) in returns.items():
        if not abs(measured - claimed) <= limits["tolerance"]:
            message = f"{label} scores {measured:.0f} when it is evaluated, and not {claimed:.0f}."
            assert has_learned, message
            # The difference may be due to floating-point rounding on a different CPU.
            raise NeedsPerson(f"{message} A person will look.")
    if not has_learned and min(map(earned, GAIL_EXERCISES)) == 1:
        raise NeedsPerson("Your functions pass, yet your run fell short. A person will look.")
    assert has_learned, "GAIL did not learn in your run. Fix your functions, and run it again."
