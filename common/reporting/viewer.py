"""The process that draws the live plot, in a window if there is a display.

It reads snapshots from standard input and responds with (PNG bytes, whether a window is open).
"""

import io
import pickle
import queue
import signal
import sys
import threading
from contextlib import suppress

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from common.reporting.figure import FIGURE_SIZE, TrainingFigure
from common.reporting.records import Snapshot


def _read_snapshots(snapshots: queue.Queue[Snapshot | None]) -> None:
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            snapshots.put(pickle.load(sys.stdin.buffer))
    snapshots.put(None)


def _render_png(figure: Figure) -> bytes:
    figure.canvas.draw()
    pixels = np.asarray(figure.canvas.buffer_rgba())  # type: ignore[attr-defined]
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "png", compress_level=3)
    return buffer.getvalue()


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    snapshots: queue.Queue[Snapshot | None] = queue.Queue()
    threading.Thread(target=_read_snapshots, args=[snapshots], daemon=True).start()

    figure = plt.figure("GAIL training", FIGURE_SIZE)
    plot = TrainingFigure(figure)
    has_window = figure.canvas.required_interactive_framework is not None
    if has_window:
        plt.show(block=False)

    while True:
        if has_window:
            figure.canvas.flush_events()
            if not plt.get_fignums():  # The user closed the window, but the PNG is still needed.
                has_window = False
                figure = Figure(FIGURE_SIZE)
                FigureCanvasAgg(figure)
                plot = TrainingFigure(figure)
        try:
            snapshot = snapshots.get(timeout=0.02 if has_window else None)
        except queue.Empty:
            continue
        if snapshot is None:
            break
        plot.draw_snapshot(snapshot)
        pickle.dump((_render_png(figure), has_window), sys.stdout.buffer)
        sys.stdout.buffer.flush()
    if has_window:
        plt.show()


if __name__ == "__main__":
    main()
