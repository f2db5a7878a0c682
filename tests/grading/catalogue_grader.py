"""Grades the answers of a catalogue in few submissions, by combining different exercises."""

from collections import defaultdict

from tests.support.students import SOLUTION_BODIES, make_submission


class CatalogueGrader:
    """Grades `entries`, which are tuples that start with an exercise name and a function body.

    The nth submission has the nth body of each exercise, and stubs for the other exercises. Each
    exercise runs in its own process, so the bodies in a submission are graded independently. A
    submission is graded when one of its results is first requested.
    """

    def __init__(self, grader, entries):
        self._grader = grader
        self._bodies = defaultdict(list)
        self._results = {}
        for exercise, body, *_ in entries:
            self._bodies[exercise].append(body)

    def grade_answer(self, exercise, body):
        """Return the result of `exercise` for `body`. The pair must be one of `entries`."""
        index = self._bodies[exercise].index(body)
        if index not in self._results:
            self._results[index] = self._grade_submission(index)
        return self._results[index].task_results[exercise]

    def get_max_points(self, exercise):
        (task,) = (task for task in self._grader.bundle.tasks if task.name == exercise)
        return task.points

    def _grade_submission(self, index):
        answers = dict.fromkeys(SOLUTION_BODIES)
        for exercise, bodies in self._bodies.items():
            if index < len(bodies):
                answers[exercise] = bodies[index]
        return self._grader.grade_submission(make_submission(self._grader.bundle, **answers))
