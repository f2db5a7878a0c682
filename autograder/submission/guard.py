"""Prevents a student's top-level statements from training, blocking or modifying files.

The guard prevents accidental side effects, including on a student's machine. Only the sandbox stops
malicious code. This module is copied into the sandbox beside the `common/` of any earlier release,
so its only import from the project is `statements`.
"""

from __future__ import annotations

import functools
import io
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

from .statements import FILE_PREFIX

NO_OP_TARGETS = (
    "common.settings:run_script",
    "common.notebooks:run_in_notebook",
    "common.notebooks:show_lines",
    "importlib:reload",
    "matplotlib.pyplot:show",
    "matplotlib.pyplot:pause",
)
TRAINING_TARGETS = (
    "common.reporting.run:Run.__init__",
    "common.learning.actor_critic:ActorCritic.__init__",
    "keras:Model.fit",
)
NATIVE_WRITE_TARGETS = (
    "h5py:File.__init__",
    "tensorflow:io.gfile.GFile",
    "tensorflow:io.gfile.copy",
    "tensorflow:io.gfile.remove",
    "tensorflow:io.gfile.rename",
    "tensorflow:io.gfile.rmtree",
    "tensorflow:io.write_file",
    "tensorflow:saved_model.save",
    "tensorflow:train.Checkpoint.write",
    "tensorflow:train.Checkpoint.save",
    "tensorflow:summary.create_file_writer",
)
"""These functions write files from native code, which raises no Python audit events."""
FORBIDDEN_EVENTS = (
    "_winapi.CreateProcess",
    "os.exec",
    "os.fork",
    "os.kill",
    "os.link",
    "os.posix_spawn",
    "os.spawn",
    "os.startfile",
    "os.symlink",
    "os.system",
    "socket.connect",
    "socket.getaddrinfo",
    "sqlite3.connect",
    "subprocess.Popen",
    "webbrowser.open",
)
FILE_EVENT_PATH_COUNTS = {
    "_winapi.CopyFile2": 2,
    "os.chmod": 1,
    "os.mkdir": 1,
    "os.remove": 1,
    "os.rename": 2,
    "os.rmdir": 1,
    "os.truncate": 1,
    "shutil.rmtree": 1,
}
"""The number of leading arguments that are paths, for each audit event that modifies files."""
WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC


class Skipped(BaseException):
    """Aborts a statement. A student's `except Exception` does not catch it."""


class StatementTimeout(Skipped):
    pass


class _NullWriter(io.TextIOBase):
    def write(self, text: str) -> int:
        return len(text)


def return_first_argument(*arguments: Any, **_: Any) -> Any:
    return arguments[0] if arguments else None


def _skip_statement(*_: Any, **__: Any) -> NoReturn:
    raise Skipped("it trains, or saves a model")


class Guard:
    """Limits each statement to writes inside `directory`, and to `timeout` seconds of CPU time."""

    active: Guard | None = None

    def __init__(self, directory: Path, timeout: float) -> None:
        self.directory = directory.resolve()
        self.timeout = timeout
        self.deadline = 0.0
        self.patch_stack = ExitStack()
        _install_audit_hook()

    @contextmanager
    def enforce_restrictions(self) -> Iterator[None]:
        """Apply the restrictions while one statement runs.

        Each statement of an imported student module has a separate timeout.
        """
        with self.suspend_restrictions(), ExitStack() as stack:
            previous_directory = Path.cwd()
            _change_directory(self.directory)
            stack.callback(_change_directory, previous_directory)
            stack.callback(self.patch_stack.close)
            self.deadline = time.process_time() + self.timeout
            self._install_patches()
            yield

    @contextmanager
    def suspend_restrictions(self) -> Iterator[None]:
        """Suspend the restrictions for a library import, which may be slow and write caches."""
        was_active = Guard.active is self
        remaining_time = self.deadline - time.process_time()
        self.patch_stack.close()
        try:
            yield
        finally:
            self.deadline = time.process_time() + remaining_time
            if was_active:
                self._install_patches()

    def build_patches(self) -> dict[str, Any]:
        """Return the replacement values, keyed by the `target` argument of `patch_attribute`."""
        return {
            **dict.fromkeys(NO_OP_TARGETS, return_first_argument),
            **dict.fromkeys(TRAINING_TARGETS + NATIVE_WRITE_TARGETS, _skip_statement),
            "time:sleep": self._simulate_sleep,
            "tempfile:tempdir": str(self.directory),
            "sys:argv": ["submission.py"],
            "sys:stdin": io.StringIO(),
            "sys:stdout": _NullWriter(),
            "sys:stderr": _NullWriter(),
        }

    def _install_patches(self) -> None:
        for target, value in self.build_patches().items():
            # A student's code can delete, rebind or shadow a target, and an earlier release can
            # lack one. An error here would make every later statement fail. gailkit's own tests
            # detect a target that was renamed in gailkit or in a library.
            with suppress(AttributeError, TypeError):
                self.patch_attribute(target, value)
        self.patch_attribute(f"{__name__}:Guard.active", self)
        self.patch_stack.callback(sys.settrace, sys.gettrace())
        sys.settrace(self._check_deadline)

    def patch_attribute(self, target: str, value: Any) -> None:
        """Set `target`, a "module:attribute.path", to `value` until `patch_stack` is closed.

        A module that has not been imported is skipped. A missing attribute raises `AttributeError`,
        and an immutable owner raises `AttributeError` or `TypeError`.
        """
        module_name, _, attribute_path = target.partition(":")
        if (module := sys.modules.get(module_name)) is None:
            return
        *owner_names, name = attribute_path.split(".")
        owner = functools.reduce(getattr, owner_names, module)
        original_value = getattr(owner, name)
        setattr(owner, name, value)
        self.patch_stack.callback(setattr, owner, name, original_value)

    def _simulate_sleep(self, seconds: float) -> None:
        self.deadline -= seconds

    def _check_deadline(self, frame: FrameType, *_: Any) -> Any:
        """Enforce the timeout. This trace function runs on each call and each student line."""
        is_student_frame = frame.f_code.co_filename.startswith(FILE_PREFIX)
        is_expired = time.process_time() > self.deadline
        if is_expired and (is_student_frame or _is_called_by_student(frame)):
            raise StatementTimeout(f"it takes more than {self.timeout:g} seconds")
        return self._check_deadline if is_student_frame else None

    def audit_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Raise `PermissionError` if `event` is forbidden, or writes outside `self.directory`."""
        if event in FORBIDDEN_EVENTS:
            raise PermissionError(f"other programs and the network are not allowed ({event})")
        if event == "open":
            path_count = 1 if arguments[2] & WRITE_FLAGS else 0
        else:
            path_count = FILE_EVENT_PATH_COUNTS.get(event, 0)
        for path in arguments[:path_count]:
            if isinstance(path, int) or os.fsdecode(path) == os.devnull:
                continue
            if not Path(os.fsdecode(path)).resolve().is_relative_to(self.directory):
                raise PermissionError(f"{path} is outside the working directory")


def _change_directory(directory: Path) -> None:
    if Path.cwd() != directory:  # The sandbox forbids `chdir`, and already runs in `directory`.
        os.chdir(directory)


def _is_called_by_student(frame: FrameType | None) -> bool:
    """Return whether student code called `frame`, with no frame of this package in between."""
    while frame and frame.f_globals.get("__package__") != __package__:
        if frame.f_code.co_filename.startswith(FILE_PREFIX):
            return True
        frame = frame.f_back
    return False


@functools.cache
def _install_audit_hook() -> None:
    """Install one hook for all guards, because an audit hook cannot be removed."""
    tempfile.gettempdir()  # The result is cached, and must not become a guard's directory.

    def forward_event(event: str, arguments: tuple[Any, ...]) -> None:
        if Guard.active:
            Guard.active.audit_event(event, arguments)

    sys.addaudithook(forward_event)


@contextmanager
def preserve_kit_modules() -> Iterator[None]:
    """On exit, restore the attributes of the modules and classes of `common` and `labs`."""
    modules = [
        module
        for name, module in list(sys.modules.items())
        if name.startswith(("common.", "labs."))
    ]
    classes = [
        value
        for module in modules
        for value in vars(module).values()
        if isinstance(value, type) and value.__module__ == module.__name__
    ]
    snapshots = [(owner, dict(vars(owner))) for owner in [*modules, *classes]]
    try:
        yield
    finally:
        for owner, attributes in snapshots:
            for name, value in attributes.items():
                if vars(owner).get(name) is not value:
                    setattr(owner, name, value)
