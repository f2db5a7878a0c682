"""The `student` fixture of the hidden tests. Each exercise runs in its own sandboxed process."""

from __future__ import annotations

import functools
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from typing import Any

import numpy as np

from autograder.grading.bundle import ReleaseBundle
from autograder.grading.crashes import Crash, explain_crash
from autograder.grading.loader import EXERCISES_MODULE, ExerciseLoader, LoadFailure
from autograder.grading.results import Curve
from autograder.sandbox import Sandbox, wire
from autograder.sandbox.child import ChildProcess, ChildTerminatedError, InfrastructureError
from autograder.submission.candidates import SolutionCandidate
from common.arrays import Array

__all__ = ["Crash", "NeedsPerson", "SubmissionRunner", "TrustedRunner"]
MAX_CACHED_RESULTS = 32


class NeedsPerson(Exception):
    """Raised by an inconclusive hidden test to request manual grading of the task."""


def _resolve_probe(probe: str) -> tuple[str, str]:
    """Return the module and function of "LAB.function", "LAB.probe_NAME.function" or "function".

    A bare function name refers to `EXERCISES_MODULE`.
    """
    prefix, _, function = probe.rpartition(".")
    if not prefix:
        return EXERCISES_MODULE, function
    module = prefix if "." in prefix else f"{prefix}.probe"
    return f"autograder.labs.{module}", function


class TrustedRunner:
    """A sandboxed process that never runs student code, and is reused between submissions."""

    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self._process: ChildProcess | None = None
        self._results: dict[bytes, Any] = {}

    def run(self, probe: str, **arguments: Any) -> Any:
        """Call `probe`, named as "LAB.function", with `arguments`, and return its result."""
        request = wire.encode_message([probe, arguments])
        if request in self._results:  # tests that share a fixture repeat their requests
            return self._results[request]
        if self._process is None or self._process.exit_code is not None:
            self._process = self.sandbox.fork_child()
        timeout = self.sandbox.limits.wall_clock_timeout
        reply = self._process.call_function(*_resolve_probe(probe), timeout, **arguments)
        if "result" not in reply:
            raise InfrastructureError(f"{probe} raised {reply['error']}: {reply['text']}")
        if len(self._results) >= MAX_CACHED_RESULTS:
            del self._results[next(iter(self._results))]
        self._results[request] = reply["result"]
        return reply["result"]


class SubmissionRunner:
    """Calls one version of the student's exercises, and returns float64 arrays or raises `Crash`.

    Hidden tests stored in release bundles use the public members, so do not rename them.
    """

    def __init__(
        self,
        candidates: Mapping[str, SolutionCandidate],
        loader: ExerciseLoader,
        bundle: ReleaseBundle,
        trusted: TrustedRunner,
    ) -> None:
        self.trusted = trusted
        self.open = bundle.outline.exercises
        """The script name of each exercise that students must write, keyed by exercise name."""
        self.lent: dict[str, dict[str, Any]] = {}
        """Lookup tables that replace an earlier lab's exercises, keyed by caller, then callee."""
        self.runs = loader.submission.runs
        """The submitted runs, by task name."""
        self.curves: dict[str, Curve] = {}
        self.crashes: dict[str, list[Crash]] = {}
        self.requested_exercises: list[str] = []
        """The exercise name of each `ask` call that the current test has made."""
        self.timed_out = False
        self._candidates = candidates
        self._loader = loader
        self._limits = trusted.sandbox.limits
        self._scripts = {task.name: task.script for task in bundle.all_tasks}
        self._processes: dict[str, ChildProcess] = {}
        self._replies: dict[bytes, list[Array] | Crash] = {}
        self._trainings: dict[bytes, Generator[Any, None, None]] = {}
        self._fatal_crashes: dict[str, Crash] = {}
        """The `Crash` of each exercise that failed to load or whose process ended, keyed by name.

        Later calls raise the stored `Crash` immediately.
        """

    def call(self, exercise: str, *arguments: Any, numpy: bool = False) -> Array:
        """Call `exercise` with `arguments`, and return its result.

        Arrays are passed as float32 tensors, or as NumPy arrays if `numpy` is true.
        """
        return self.ask(exercise, "call", 1, arguments=arguments, parts=1, numpy=numpy)[0]

    def call_for_parts(
        self, exercise: str, parts: int, *arguments: Any, numpy: bool = False
    ) -> list[Array]:
        """Return the results of an exercise that returns a tuple of length `parts`."""
        return self.ask(exercise, "call", parts, arguments=arguments, parts=parts, numpy=numpy)

    def gradient(self, exercise: str, *arguments: Any, of: int) -> Array:
        """Return the gradient of the exercise's result with respect to `arguments[of]`."""
        (gradient,) = self.ask(exercise, "gradient", 1, arguments=arguments, of=of)
        if gradient.shape != np.shape(arguments[of]):
            raise Crash(f"The gradient of {exercise} has the wrong shape.")
        return gradient

    def compiles(self, exercise: str, *arguments: Any) -> bool:
        """Return whether the exercise works inside `tf.function`."""
        return bool(self.ask(exercise, "compiles", 1, arguments=arguments)[0].all())

    def train(self, probe: str, exercises: list[str], count: int, **arguments: Any) -> list[Array]:
        """Run `probe`, a "LAB.function", with the student's `exercises`. Return `count` arrays."""
        return list(self.train_lazily(probe, exercises, count, **arguments))

    def train_lazily(
        self, probe: str, exercises: list[str], count: int, **arguments: Any
    ) -> Iterator[Array]:
        """Like `train`, but yield each array. A generator probe runs only as far as it is read."""
        exercises = [name for name in exercises if name in self.open]
        if unusable_names := self.unusable(exercises):
            raise Crash(f"Training needs a working {' and '.join(unusable_names)}.")
        key = wire.encode_message([probe, arguments])
        if key not in self._trainings:
            self._trainings[key] = self._run_training(probe, exercises, arguments)
        read_next = functools.partial(next, self._trainings[key])
        for index in range(count):
            yield from self._get_cached_reply([probe, arguments, index], read_next, 1)
        self._trainings[key].close()

    def _run_training(
        self, probe: str, exercises: list[str], arguments: dict[str, Any]
    ) -> Generator[Any, None, None]:
        """Yield the reply to each request for the next array of `probe`, within one timeout."""
        module, function = _resolve_probe(probe)
        setup = {"module": module, "function": function, "probe_arguments": arguments}
        timeout = self._limits.training_timeout
        with closing(self._start_process(exercises)) as child:
            self._send_request(child, "Training", "restore_defaults", timeout, {})
            cpu_limit = child.get_cpu_time() + timeout
            yield self._send_request(child, "Training", "start_probe", timeout, setup)
            while True:
                remaining_seconds = max(cpu_limit - child.get_cpu_time(), 1)
                yield self._send_request(child, "Training", "advance_probe", remaining_seconds, {})

    def unusable(self, exercises: list[str]) -> list[str]:
        """Return the names in `exercises` that are missing, failed to load or ended a process."""
        return [
            name
            for name in exercises
            if name in self._fatal_crashes or name not in self._candidates
        ]

    def ask(self, exercise: str, probe: str, count: int, **arguments: Any) -> list[Array]:
        """Run `probe` in the process of `exercise`, and return its `count` result arrays.

        The probe receives `arguments`, plus the exercise's module as `script` and its `name`.
        """
        arguments |= {"script": self._scripts[exercise].removesuffix(".py"), "name": exercise}
        self.requested_exercises.append(exercise)

        def run_probe() -> Any:
            timeout = self._limits.call_timeout
            try:
                child = self._get_process(exercise)
                return self._send_request(child, exercise, probe, timeout, arguments)
            except Crash as crash:
                self.crashes.setdefault(exercise, []).append(crash)
                process = self._processes.get(exercise)
                if process is None or process.exit_code is not None:
                    self._fatal_crashes[exercise] = crash
                raise

        return self._get_cached_reply([probe, arguments], run_probe, count)

    def close(self) -> None:
        for child in self._processes.values():
            child.close()
        for training in self._trainings.values():
            training.close()

    def _get_cached_reply(
        self, request: Any, compute_reply: Callable[[], Any], array_count: int
    ) -> list[Array]:
        """Return the `array_count` arrays from `compute_reply`, cached by `request`.

        A `Crash` is also cached, and is raised again for a repeated `request`.
        """
        key = wire.encode_message(request)
        if key not in self._replies:
            try:
                self._replies[key] = _validate_arrays(compute_reply(), array_count)
            except Crash as crash:
                self._replies[key] = crash
        reply = self._replies[key]
        if isinstance(reply, Crash):
            raise reply
        return reply

    def _get_process(self, exercise: str) -> ChildProcess:
        if exercise in self._fatal_crashes:
            raise self._fatal_crashes[exercise]
        if exercise not in self._processes:
            exercises = [exercise] if exercise in self.open else []
            self._processes[exercise] = self._start_process(exercises)
        return self._processes[exercise]

    def _start_process(self, exercises: list[str]) -> ChildProcess:
        for name in exercises:
            if name not in self._candidates:
                raise Crash(f"{name} is missing, or is unchanged from the release.")
            if error := self._candidates[name].error:
                raise Crash(error)
        lent = self.lent.get(exercises[0], {}) if len(exercises) == 1 else {}
        try:
            return self._loader.start_process(exercises, self._candidates, lent)
        except LoadFailure as error:
            raise Crash(str(error)) from None

    def _send_request(
        self,
        child: ChildProcess,
        subject: str,
        probe: str,
        timeout: float,
        arguments: dict[str, Any],
    ) -> Any:
        """Return the result of `probe` in `child`, or raise a `Crash` that names `subject`."""
        try:
            reply = child.call_function(*_resolve_probe(probe), timeout, **arguments)
        except ChildTerminatedError as error:
            self.timed_out |= error.timed_out
            raise Crash(f"{subject} {error}.") from error
        if "result" in reply:
            return reply["result"]
        shapes = [np.shape(value) for value in arguments.get("arguments", []) if np.ndim(value)]
        candidate = self._candidates.get(subject)
        raise explain_crash(subject, reply, shapes=shapes, candidate=candidate, loader=self._loader)


def _validate_arrays(result: Any, array_count: int) -> list[Array]:
    if not (isinstance(result, list) and len(result) == array_count):
        raise Crash("Your code sent back something other than its result.")
    if not all(isinstance(part, np.ndarray) for part in result):
        raise Crash("Your code sent back something other than arrays.")
    return [part.astype(np.float64) for part in result]
