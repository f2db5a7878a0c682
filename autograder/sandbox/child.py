"""The grader's handle on one confined process: its requests, replies and resource limits."""

from __future__ import annotations

import os
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from autograder.sandbox import wire

POLL_INTERVAL = 0.05
CPU_COUNT = os.cpu_count() or 1


@dataclass(frozen=True)
class Limits:
    call_timeout: float = 10
    """The timeout of one exercise call, in seconds. Time spent waiting for a CPU is excluded."""
    statement_timeout: float = 2
    """The timeout of one top-level statement other than an import, in seconds.

    A statement that times out is skipped.
    """
    loading_timeout: float = 60
    """The maximum CPU time for all top-level statements of one process, in seconds."""
    training_timeout: float = 120
    wall_clock_timeout: float = 900
    """The maximum elapsed seconds per request. Exceeding it indicates an overloaded machine."""
    max_memory_bytes: int = 2 * 2**30 + CPU_COUNT * 32 * 2**20
    """The address space allowed in addition to that of the helper process, in bytes.

    TensorFlow reserves address space for each CPU core.
    """
    max_threads: int = 64 + 4 * CPU_COUNT
    max_file_bytes: int = 8 * 2**20
    max_disk_bytes: int = 64 * 2**20
    max_files: int = 200


class InfrastructureError(Exception):
    """The grader or the machine failed. No points may be deducted for this error."""


class ChildTerminatedError(Exception):
    """Student code terminated the child process or exceeded one of its limits.

    The message completes the sentence "Your code ...".
    """

    def __init__(self, reason: str, timed_out: bool = False) -> None:
        super().__init__(reason)
        self.timed_out = timed_out


class DiskUsage(NamedTuple):
    file_count: int
    byte_count: int


class ChildProcess:
    """One confined process. `reap` kills it through the helper, and returns its exit code."""

    def __init__(
        self,
        pid: int,
        connection: socket.socket,
        *,
        scratch_directory: Path,
        limits: Limits,
        reap: Callable[[], int],
    ) -> None:
        self.process = psutil.Process(pid)
        self.scratch_directory = scratch_directory
        self.limits = limits
        self.exit_code: int | None = None
        self.initial_disk_usage = DiskUsage(0, 0)
        """The disk usage of the grader's own files in `scratch_directory`. Limits exclude it."""
        self._connection = connection
        self._reap = reap
        connection.settimeout(POLL_INTERVAL)

    def get_disk_usage(self) -> DiskUsage:
        sizes = []
        for directory, _, names in os.walk(self.scratch_directory):
            for name in names:
                with suppress(FileNotFoundError):
                    sizes.append(Path(directory, name).stat().st_size)
        return DiskUsage(len(sizes), sum(sizes))

    def get_cpu_time(self) -> float:
        """Return the process's user and system time in seconds, or 0 if it has ended."""
        with suppress(psutil.NoSuchProcess):
            return float(sum(self.process.cpu_times()[:2]))
        return 0.0

    def receive_handshake(self) -> dict[str, Any]:
        """Return the child's first message, which reports whether confinement succeeded."""
        try:
            return self._exchange_messages(b"", self.limits.wall_clock_timeout)
        except ChildTerminatedError as error:
            raise InfrastructureError(f"a new sandbox {error}") from error

    def call_function(
        self, module: str, function: str, timeout: float, /, **arguments: Any
    ) -> dict[str, Any]:
        """Run `function` of `module` in the child. Nothing in the reply can be trusted."""
        message = {"module": module, "function": function, "arguments": arguments}
        return self._exchange_messages(wire.encode_message(message), timeout)

    def close(self) -> int:
        """Kill the process if it is still running, and return its exit code."""
        if self.exit_code is None:
            self.exit_code = 0  # so that the child counts as closed even if `_reap` raises
            self._connection.close()
            self.exit_code = self._reap()
        return self.exit_code

    def _exchange_messages(self, request: bytes, timeout: float) -> dict[str, Any]:
        monitor = _ResourceMonitor(self, timeout)
        received = bytearray()
        unsent = memoryview(request)
        try:
            while (reply := wire.decode_message(received)) is None:
                with suppress(TimeoutError):
                    if unsent:
                        unsent = unsent[self._connection.send(unsent) :]
                    elif chunk := self._connection.recv(2**20):
                        received += chunk
                    else:
                        raise self._diagnose_exit(monitor)
                monitor.check_limits()
            monitor.check_resources()
        except ValueError as error:
            self.close()
            reason = f"returned more than {wire.MAX_BYTES >> 20} MiB, or something other than data"
            raise ChildTerminatedError(reason) from error
        except ConnectionError as error:
            raise self._diagnose_exit(monitor) from error
        except BaseException:
            self.close()
            raise
        return dict(reply)

    def _diagnose_exit(self, monitor: _ResourceMonitor) -> Exception:
        """Wait for a child that closed its socket, and return an exception describing its exit."""
        try:
            while monitor.is_alive():  # it may have closed the socket and kept running
                time.sleep(0.005)
                monitor.check_limits()
        finally:
            exit_code = self.close()
        if exit_code == -signal.SIGKILL:  # the child cannot send this signal
            return InfrastructureError("the system killed a sandbox, perhaps for lack of memory")
        if exit_code < 0:
            signal_name = signal.strsignal(-exit_code)
            return ChildTerminatedError(f"crashed Python ({signal_name}), perhaps out of memory")
        return ChildTerminatedError("ended the program")


class _ResourceMonitor:
    """Enforces the resource limits of one request.

    `timeout` counts CPU time plus sleep time, in seconds, so machine load cannot affect a grade.
    """

    def __init__(self, child: ChildProcess, timeout: float) -> None:
        self.child = child
        self.process = child.process
        self.timeout = timeout
        self.start_time = time.monotonic()
        self.last_poll_time = self.start_time
        self.initial_cpu_time = child.get_cpu_time()
        self.sleep_time = 0.0

    def is_alive(self) -> bool:
        with suppress(psutil.NoSuchProcess):
            return bool(self.process.status() != psutil.STATUS_ZOMBIE)
        return False

    def check_limits(self) -> None:
        """Raise if the child exceeds any limit. This polls at most once per `POLL_INTERVAL`."""
        now = time.monotonic()
        if now - self.last_poll_time < POLL_INTERVAL:
            return
        self.last_poll_time = now
        self.check_resources()
        if self._is_sleeping():
            self.sleep_time += POLL_INTERVAL
        if self.child.get_cpu_time() - self.initial_cpu_time + self.sleep_time > self.timeout:
            reason = f"did not finish within {self.timeout:g} seconds"
            raise ChildTerminatedError(reason, timed_out=True)
        if now - self.start_time > self.child.limits.wall_clock_timeout:
            raise InfrastructureError("the machine is too busy to run a sandbox")

    def check_resources(self) -> None:
        """Raise `ChildTerminatedError` if the child has too many threads, files or bytes."""
        limits = self.child.limits
        with suppress(psutil.NoSuchProcess):
            if self.process.num_threads() > limits.max_threads:
                raise ChildTerminatedError(f"started more than {limits.max_threads} threads")
        usage = self.child.get_disk_usage()
        initial_usage = self.child.initial_disk_usage
        if usage.file_count - initial_usage.file_count > limits.max_files:
            raise ChildTerminatedError(f"wrote more than {limits.max_files} files")
        if usage.byte_count - initial_usage.byte_count > limits.max_disk_bytes:
            raise ChildTerminatedError(f"wrote more than {limits.max_disk_bytes >> 20} MiB to disk")

    def _is_sleeping(self) -> bool:
        with suppress(psutil.NoSuchProcess):
            thread_ids = [self.process.pid]
            if psutil.LINUX:
                thread_ids = [thread.id for thread in self.process.threads()]
            statuses = (psutil.Process(thread_id).status() for thread_id in thread_ids)
            return all(status == psutil.STATUS_SLEEPING for status in statuses)
        return False
