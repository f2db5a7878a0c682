from typing import NamedTuple

import pytest

pytestmark = pytest.mark.task("run_stages")

STAGE_ORDER = [2, 4, 0, 3, 1]


class StageTrace(NamedTuple):
    """The result of one call of the exercise. Each list holds indices of stages."""

    applied_to_weights: list[int]
    applied_to_statistics: list[int]
    total_steps: float
    called: list[int]


@pytest.fixture
def stage_steps(random):
    """The environment steps that each stage reports. The last reports 0, as cloning does."""
    return [*random.integers(1000, 9000, 4).tolist(), 0]


def call_exercise(student, order, stage_steps):
    arrays = student.ask("run_stages", "init.chain", 4, order=order, costs=stage_steps)
    weights, input_mean, steps, called = (array.ravel().tolist() for array in arrays)
    return StageTrace(weights, input_mean, sum(steps), called)


@pytest.mark.weight(3)
def test_policy_passes_through_stages_in_order(student, stage_steps):
    applied = call_exercise(student, STAGE_ORDER, stage_steps).applied_to_weights
    assert applied, "The policy comes back untrained. A stage returns a new one."
    assert applied != STAGE_ORDER[::-1], "The stages run in reverse."
    assert applied != STAGE_ORDER[-1:], (
        "Only the last stage counts. Each must get the one before's policy."
    )
    assert applied != STAGE_ORDER[:1], (
        "Only the first stage counts. Is the `return` inside the loop?"
    )
    assert len(applied) >= len(STAGE_ORDER), "A stage is left out."
    assert applied == STAGE_ORDER, "The policy does not pass through each stage once, in order."


@pytest.mark.weight(2)
def test_steps_are_summed_over_stages(student, stage_steps):
    steps = call_exercise(student, STAGE_ORDER, stage_steps).total_steps
    assert steps != stage_steps[STAGE_ORDER[-1]], "Only the last stage's steps are counted."
    assert steps != len(STAGE_ORDER), (
        "That is the number of stages, not of their environment steps."
    )
    assert steps == sum(stage_steps), "The steps are not the sum of those that the stages report."


@pytest.mark.weight(1)
def test_each_stage_is_called_once_for_any_stage_list(student, stage_steps):
    for order in STAGE_ORDER, [3], [1, 1, 0, 1], []:
        trace = call_exercise(student, order, stage_steps)
        assert len(trace.called) <= len(order), "A stage is called more than once."
        assert trace.applied_to_statistics == trace.applied_to_weights, (
            "The weights lose their inputs' scale."
        )
        expected_steps = sum(stage_steps[index] for index in order)
        assert trace == StageTrace(order, order, expected_steps, order), (
            "It must work for any list of stages: a short one, an empty one, one with repeats."
        )
