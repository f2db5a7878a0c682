"""The client of the live plot. A separate process draws it, so training never waits."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, cast

from common.errors import KitError
from common.files import write_atomically
from common.reporting.records import Snapshot

FRAME_INTERVAL_SECONDS = 0.25
HEADLESS_FRAME_INTERVAL_SECONDS = 2.0
"""The minimum interval between frames if there is no window or notebook, only the PNG file."""


def is_in_notebook() -> bool:
    return "ipykernel" in sys.modules and sys.modules["IPython"].get_ipython() is not None


class LivePlot:
    """Sends snapshots to `common.reporting.viewer`, and saves the images that it returns."""

    def __init__(self, png_path: Path, is_live: bool) -> None:
        self.png_path = png_path
        self.is_live = is_live
        self.is_notebook = is_in_notebook()
        backend_variables = {"MPLBACKEND": "agg"} if self.is_notebook or not is_live else {}
        self.viewer_process = subprocess.Popen(
            [sys.executable, "-m", "common.reporting.viewer"],
            cwd=Path(__file__).parents[2],
            env=os.environ | backend_variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # The viewer must survive Ctrl-C, to draw the final frame.
        )
        self.request_pipe = cast(IO[bytes], self.viewer_process.stdin)
        self.response_pipe = cast(IO[bytes], self.viewer_process.stdout)
        self.executor = ThreadPoolExecutor(1)
        self.pending_frame: Future[tuple[bytes, bool]] | None = None
        self.is_window_open = False
        self.drawn_point_count = 0
        self.last_request_time = time.monotonic()
        self.display_handle: Any = None

    def draw_frame_if_due(self, point_count: int, make_snapshot: Callable[[], Snapshot]) -> None:
        """Request a frame if `point_count` grew, the viewer is idle and the interval elapsed."""
        if self.pending_frame is not None and not self.pending_frame.done():
            return
        self.wait_for_frame()
        is_visible = self.is_window_open or self.is_notebook
        interval = FRAME_INTERVAL_SECONDS if is_visible else HEADLESS_FRAME_INTERVAL_SECONDS
        is_due = time.monotonic() > self.last_request_time + interval
        if self.is_live and is_due and point_count > self.drawn_point_count:
            self.drawn_point_count = point_count
            self.draw_frame(make_snapshot())

    def draw_frame(self, snapshot: Snapshot) -> None:
        self.wait_for_frame()
        self.last_request_time = time.monotonic()
        self.pending_frame = self.executor.submit(self._request_frame, snapshot)

    def _request_frame(self, snapshot: Snapshot) -> tuple[bytes, bool]:
        pickle.dump(snapshot, self.request_pipe)  # Both ends of this pipe are trusted code.
        self.request_pipe.flush()
        response: tuple[bytes, bool] = pickle.load(self.response_pipe)
        return response

    def wait_for_frame(self) -> None:
        """Save and display the pending frame. If the viewer has failed, stop drawing live."""
        frame = self.pending_frame
        self.pending_frame = None
        if frame is None:
            return
        try:
            png_data, self.is_window_open = frame.result()
            write_atomically(self.png_path, png_data)
        except (KitError, OSError, EOFError, pickle.UnpicklingError) as error:
            print(f"Could not draw {self.png_path} ({error!r}). The curve is in curve.csv.")
            self.is_live = False
            self.is_window_open = False
            return
        if self.is_notebook:
            self._display_in_notebook(png_data)

    def _display_in_notebook(self, png_data: bytes) -> None:
        from IPython.display import DisplayHandle, Image

        if self.display_handle is None:
            self.display_handle = DisplayHandle()
            self.display_handle.display(Image(png_data))
        else:
            self.display_handle.update(Image(png_data))

    def close(self, wait_for_window: bool) -> None:
        """Stop the viewer process.

        With `wait_for_window`, first wait until the user closes the window, if standard output is a
        terminal.
        """
        try:
            with suppress(OSError):
                self.request_pipe.close()
            if wait_for_window and self.is_window_open and sys.stdout.isatty():
                print("Close the plot's window to finish.")
                self.viewer_process.wait()
        finally:
            self.viewer_process.kill()
            self.viewer_process.wait()
            self.executor.shutdown()
            self.response_pipe.close()
