"""`gailkit mark`: serves the marking page of a graded class."""

from __future__ import annotations

import getpass
import ipaddress
import logging
import signal
import sys
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro
from waitress import create_server

from autograder.gradebook.gradebook import Gradebook
from autograder.web.app import create_app
from autograder.web.grading_queue import ensure_marker_secrets
from common.errors import KitError
from gailkit.grading_common import (
    open_current_class,
    require_graded_directory,
)

MAX_PORT = 65535


@dataclass(frozen=True)
class MarkConfig:
    """Serve the marking page, in which markers enter manual grades. Stop it with Ctrl-C."""

    graded: tyro.conf.Positional[Path]
    """The output directory of `gailkit grade`."""
    markers: Annotated[
        tuple[str, ...], tyro.conf.arg(metavar="NAME...", help_behavior_hint="")
    ] = ()
    """Each marker gets a secret link. By default, the current user."""
    new_links: bool = False
    """Generate new links for these markers, and revoke their earlier ones."""
    port: int = 8642
    """The TCP port to listen on."""
    host: Annotated[str, tyro.conf.arg(metavar="IP")] = "127.0.0.1"
    """The address to listen on. Traffic is not encrypted: read docs/marking.md first."""

    def __post_init__(self) -> None:
        if not 0 <= self.port <= MAX_PORT:
            raise KitError(f"--port must be from 0 to {MAX_PORT}, not {self.port}.")


def run_mark_command(config: MarkConfig) -> None:
    require_graded_directory(config.graded)
    host = _parse_host(config.host)
    markers = _parse_markers(config.markers) or [getpass.getuser()]
    _sync_output_directory(config.graded)

    with closing(Gradebook(config.graded)) as gradebook:
        if not gradebook.runs:
            raise KitError(f"Nothing is graded in {config.graded} yet.")
        marker_secrets = ensure_marker_secrets(gradebook, markers, regenerate=config.new_links)
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        app = create_app(gradebook, marker_secrets)
        try:
            server = create_server(app, host=str(host), port=config.port, threads=8)
        except OSError as error:
            raise KitError(
                f"Cannot listen on port {config.port}: {error.strerror}. Choose another --port."
            ) from error
        url_host = f"[{host}]" if host.version == 6 else str(host)
        for marker, secret in marker_secrets.items():
            print(f"{marker}: http://{url_host}:{server.effective_port}/{secret}/")
        if not host.is_loopback:
            print("Traffic is not encrypted: others on this network can read links and answers.")
        print("A link shows the model answers and can change grades. Stop with Ctrl-C.", flush=True)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        server.run()
    _sync_output_directory(config.graded)


def _parse_host(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    try:
        return ipaddress.ip_address(host.replace("localhost", "127.0.0.1"))
    except ValueError as error:
        raise KitError(f"--host needs an IP address, not '{host}'.") from error


def _parse_markers(arguments: Sequence[str]) -> list[str]:
    """Return the distinct names in `arguments`, each of which may be a comma-separated list."""
    names = [name.strip() for name in ",".join(arguments).split(",")]
    return list(dict.fromkeys(filter(None, names)))


def _sync_output_directory(directory: Path) -> None:
    """Import the workbooks' grades into the class in `directory`, and rewrite its output files.

    A `KitError` is only printed as a warning, because the marking page needs neither step.
    """
    try:
        with open_current_class(directory):
            pass
    except KitError as error:
        print(f"The workbooks and pages were not updated. {error}", file=sys.stderr)
