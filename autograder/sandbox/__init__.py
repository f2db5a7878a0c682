"""Runs student code in confined processes. docs/grading.md lists the restrictions."""

from __future__ import annotations

import itertools
import json
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from autograder.sandbox import paths
from autograder.sandbox.child import ChildProcess, InfrastructureError, Limits
from autograder.submission.loading import write_files
from common.errors import KitError
from common.labs import KIT_ROOT

SandboxMode = Literal["landlock", "nobody", "unconfined"]
SETUP_HINT = (
    "Grade on Linux 5.15 or later with Landlock enabled and libseccomp2 installed. RHEL 9 and its "
    "clones need 9.6. On Windows use WSL 2, with the kit and its Python in your Linux home: "
    "Landlock fails under /mnt/c. On macOS use the kit's Dockerfile. To run "
    "submissions with all of your own rights instead, pass --unconfined."
)


class SandboxUnavailableError(KitError):
    def __init__(self, reason: str) -> None:
        super().__init__(reason if SETUP_HINT in reason else f"No sandbox: {reason}. {SETUP_HINT}")


def select_container_mode() -> SandboxMode:
    """Return "landlock" if the kernel has Landlock or this process is not root, and else "nobody".

    The mode "nobody" relies on file permissions, so it suits only a prepared container.
    """
    from py_landlock import LandlockError, get_abi_version

    try:
        get_abi_version()
    except LandlockError:
        return "nobody" if os.geteuid() == 0 else "landlock"
    return "landlock"


def get_default_mode() -> SandboxMode:
    """Return "landlock", or `select_container_mode()` in the image that the Dockerfile builds."""
    return select_container_mode() if os.environ.get("GAILKIT_CONTAINER") else "landlock"


class Sandbox:
    """A helper process that has imported one release, and forks a confined child on request."""

    def __init__(
        self,
        released_files: Mapping[str, bytes],
        modules: Sequence[str],
        *,
        mode: SandboxMode,
        limits: Limits,
        private_paths: Sequence[Path] = (),
    ) -> None:
        """Start the helper, which can import `released_files` and preloads `modules`."""
        if not hasattr(os, "fork") or (sys.platform != "linux" and mode != "unconfined"):
            raise SandboxUnavailableError(f"this system is {sys.platform}")
        self.limits = limits
        self._scratch_counter = itertools.count()
        self.home_directory = Path(tempfile.mkdtemp(prefix="gailkit-")).resolve()
        self.home_directory.chmod(0o711)
        release_directory = self.home_directory / "released"
        for name, data in released_files.items():
            (release_directory / name).parent.mkdir(parents=True, exist_ok=True)
            (release_directory / name).write_bytes(data)
        import_paths = list(map(str, paths.get_import_paths()))
        settings = {
            "mode": mode,
            "modules": modules,
            "path": [str(release_directory), *import_paths],
            "readable": [str(release_directory), *paths.list_readable_paths(private_paths)],
            "listable": import_paths,
            "secret": [str(KIT_ROOT / "solutions"), *map(str, private_paths)],
            "memory": limits.max_memory_bytes,
            "file_size": limits.max_file_bytes,
        }
        (self.home_directory / "settings.json").write_text(json.dumps(settings), encoding="utf-8")
        self._control_socket, helper_socket = socket.socketpair()
        with helper_socket:
            self.helper = self._start_helper(helper_socket.fileno())

    @property
    def is_open(self) -> bool:
        return self.helper.poll() is None

    def preload_library(self, library: str) -> None:
        """Import `library`, if installed, in the helper process, so that children inherit it."""
        self._send_command(f"import {library}")

    def fork_child(self, files: Mapping[str, bytes] | None = None) -> ChildProcess:
        """Return a new confined process whose working directory contains `files`."""
        connection, child_socket = socket.socketpair()
        directory_name = f"scratch-{next(self._scratch_counter)}"
        with child_socket:
            pid = self._send_command(f"fork {directory_name}", [child_socket.fileno()])
        child = ChildProcess(
            pid,
            connection,
            scratch_directory=self.home_directory / directory_name,
            limits=self.limits,
            reap=lambda: self._send_command(f"reap {pid}"),
        )
        if confinement_error := child.receive_handshake().get("refused"):
            child.close()
            raise SandboxUnavailableError(confinement_error)
        write_files(child.scratch_directory, files or {})
        child.initial_disk_usage = child.get_disk_usage()
        return child

    def close(self) -> str:
        """Stop the helper and all its children, and return the helper's standard error."""
        self._control_socket.close()
        if self.helper.stderr is None or self.helper.stderr.closed:
            return ""
        return self.helper.communicate()[1].decode(errors="replace")

    def _start_helper(self, descriptor: int) -> subprocess.Popen[bytes]:
        environment = {
            "HOME": str(self.home_directory),
            "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", ""),
            "LC_ALL": "C.UTF-8",
            "MPLBACKEND": "agg",
            "MALLOC_ARENA_MAX": "2",
            "OPENBLAS_NUM_THREADS": "1",
        }
        script = Path(__file__).with_name("helper.py")
        return subprocess.Popen(
            [sys.executable, "-I", "-S", script, str(descriptor), self.home_directory],
            cwd=self.home_directory,
            env={name: value for name, value in environment.items() if value},
            pass_fds=[descriptor],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )

    def _send_command(self, command: str, descriptors: Sequence[int] = ()) -> int:
        """Send `command` to the helper, and return its reply: a pid, an exit code or 0."""
        try:
            socket.send_fds(self._control_socket, [command.encode()], descriptors)
            return int(self._control_socket.recv(64))
        except (OSError, ValueError) as error:
            last_error_line = self.close().strip().rpartition("\n")[2]
            if "seccomp" in last_error_line:
                raise SandboxUnavailableError(last_error_line) from error
            message = f"the sandbox's helper ended: {last_error_line or error}"
            raise InfrastructureError(message) from error
