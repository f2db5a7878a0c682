"""The fork server that creates the sandboxed child processes.

This process loads TensorFlow and the released files, but never secrets or student code: each child
receives requests through its own socket after confinement. It runs as `python -I -S helper.py`.
When the grader exits, it kills its children, deletes its files and exits.
"""

from __future__ import annotations

import ctypes
import gc
import importlib
import json
import os
import runpy
import shutil
import signal
import socket
import sys
import tempfile
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

PR_SET_PDEATHSIG = 1
ModuleGlobals = dict[str, Any]


def _load_sibling_module(name: str) -> ModuleGlobals:
    return runpy.run_path(str(Path(__file__).with_name(name)))


def _build_rules(settings: dict[str, Any], confine_module: ModuleGlobals) -> Any:
    return confine_module["build_read_rules"](settings["readable"], settings["listable"])


def _confine_child(
    settings: dict[str, Any], confine_module: ModuleGlobals, scratch_directory: Path
) -> None:
    mode = settings["mode"]
    if sys.platform == "linux":
        if mode != "unconfined":
            confine_module["limit_resources"](settings["memory"], settings["file_size"])
        if mode == "landlock":
            rules = settings["rules"] or _build_rules(settings, confine_module)
            confine_module["restrict_files"](rules, scratch_directory)
            # On some file systems a Landlock rule has no effect. Fail here, not in student code.
            for name in ("os", "numpy", "common.backend"):
                Path(sys.modules[name].__file__ or "").open("rb").close()
            (scratch_directory / "trial").touch()
            (scratch_directory / "trial").unlink()
        if mode == "nobody":
            confine_module["drop_privileges"](scratch_directory)
            for path in settings["secret"]:
                if os.access(path, os.R_OK) or os.access(path, os.X_OK):
                    raise PermissionError(f"the user nobody can access {path}")
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)  # `setuid` resets this
    if mode != "unconfined":
        confine_module["restrict_system_calls"]()


def _serve_requests(
    connection: socket.socket, wire: ModuleGlobals, confine: Callable[[], None]
) -> None:
    """In the child: call `confine`, then answer each request to run a module's function."""
    try:
        confine()
    except Exception as error:
        connection.sendall(wire["encode_message"]({"refused": f"{type(error).__name__}: {error}"}))
        return
    connection.sendall(wire["encode_message"]({"ready": True}))
    while True:
        buffer = bytearray()
        while (request := wire["decode_message"](buffer)) is None:
            if not (chunk := connection.recv(2**20)):
                return
            buffer += chunk
        try:
            module = importlib.import_module(request["module"])
            result = getattr(module, request["function"])(**request["arguments"])
            reply = wire["encode_message"]({"result": result})
        except BaseException as error:
            stack = traceback.walk_tb(error.__traceback__)
            frames = [(frame.f_code.co_filename, number) for frame, number in stack]
            type_names = [base.__name__ for base in type(error).__mro__]
            details = {"error": type_names[0], "text": str(error)[:2000], "frames": frames}
            reply = wire["encode_message"](details | {"kinds": type_names})
        connection.sendall(reply)


def _fork_child(
    control_socket: socket.socket,
    descriptor: int,
    scratch_directory: Path,
    run_child: Callable[..., None],
) -> int:
    scratch_directory.mkdir(mode=0o700)
    if pid := os.fork():
        os.close(descriptor)
        return pid
    try:
        control_socket.close()
        sys.dont_write_bytecode = True
        os.chdir(scratch_directory)
        tempfile.tempdir = os.environ["HOME"] = os.environ["MPLCONFIGDIR"] = str(scratch_directory)
        with Path(os.devnull).open("r+b") as null_device:
            for stream in (0, 1, 2):
                os.dup2(null_device.fileno(), stream)
        run_child(socket.socket(fileno=descriptor), scratch_directory)
    finally:
        os._exit(0)


def _reap_child(pid: int, scratch_directory: Path) -> int:
    os.kill(pid, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    shutil.rmtree(scratch_directory, ignore_errors=True)
    return status


def main(control_socket: socket.socket, home_directory: Path) -> None:
    settings = json.loads((home_directory / "settings.json").read_bytes())
    sys.path[:] = settings["path"]
    sys.breakpointhook = lambda *_, **__: None
    wire = _load_sibling_module("wire.py")
    confine_module = {} if settings["mode"] == "unconfined" else _load_sibling_module("confine.py")
    # No eager operation may run here: it would start threads, which do not survive a fork.
    for name in settings["modules"]:
        importlib.import_module(name)
    if "tensorflow" in sys.modules:
        _load_sibling_module("warm_up.py")["initialize_registries"]()
    settings["rules"] = None
    if settings["mode"] == "landlock":
        with suppress(Exception):  # each child then fails in the same way, and reports why
            settings["rules"] = _build_rules(settings, confine_module)
    gc.freeze()  # a collection in a child would copy every page that holds an object

    def run_child(connection: socket.socket, scratch_directory: Path) -> None:
        confine = partial(_confine_child, settings, confine_module, scratch_directory)
        _serve_requests(connection, wire, confine)

    scratch_directories: dict[int, Path] = {}
    try:
        while True:
            message, descriptors, *_ = socket.recv_fds(control_socket, 4096, 1)
            if not message:
                break
            command, argument = message.decode().split()
            if command == "fork":
                directory = home_directory / argument
                reply = _fork_child(control_socket, descriptors[0], directory, run_child)
                scratch_directories[reply] = directory
            elif command == "import":
                with suppress(ImportError):
                    importlib.import_module(argument)
                reply = 0
            else:
                reply = _reap_child(int(argument), scratch_directories.pop(int(argument)))
            control_socket.send(str(reply).encode())
    finally:
        for pid, directory in scratch_directories.items():
            _reap_child(pid, directory)


if __name__ == "__main__":
    try:
        main(socket.socket(fileno=int(sys.argv[1])), Path(sys.argv[2]))
    except ConnectionError:
        pass  # the grader was killed
    finally:
        shutil.rmtree(sys.argv[2], ignore_errors=True)
    os._exit(0)  # TensorFlow is slow to unload
