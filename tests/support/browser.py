"""Runs `gailkit mark` in a subprocess, and drives its page in Chromium."""

from __future__ import annotations

import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from playwright.sync_api import Browser, Page, ViewportSize, sync_playwright

OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
LAPTOP_VIEWPORT = ViewportSize(width=1366, height=700)
NAVIGATION_TIMEOUT_MS = 120_000


class MarkingServer:
    """A `gailkit mark` process. After `kill`, `start` restarts it with the same `links`."""

    def __init__(self, directory: Path, markers: Sequence[str]) -> None:
        self.directory = directory
        self.markers = markers
        self.port = 0
        self.links: dict[str, str] = {}
        self.start()

    def start(self) -> None:
        """Start `gailkit mark`, wait until it listens, and store each marker's URL in `links`."""
        command = [sys.executable, "-m", "gailkit", "mark", str(self.directory)]
        command += ["--port", str(self.port), "--markers", *self.markers]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        for line in self.process.stdout or []:
            if ": http://" in line:
                marker, link = line.strip().split(": ")
                self.links[marker] = link
                self.port = urlsplit(link).port or 0
            if "Ctrl-C" in line:
                return
        raise RuntimeError(f"gailkit mark exited with code {self.process.wait()} during startup.")

    def kill(self) -> None:
        self.process.kill()
        self.process.communicate()

    def close(self) -> None:
        if self.process.poll() is None:
            self.process.terminate()
            self.process.communicate()


@contextmanager
def launch_chromium() -> Iterator[Browser]:
    executable_path = shutil.which("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable_path, args=OFFLINE_FLAGS)
        with closing(browser):
            yield browser


def open_page(browser: Browser, url: str) -> Page:
    page = browser.new_page(viewport=LAPTOP_VIEWPORT)
    page.goto(url)
    return page


def press_keys(page: Page, *keys: str) -> None:
    for key in keys:
        page.keyboard.press(key)


def press_keys_and_wait(page: Page, *keys: str) -> None:
    """Press `keys`, and wait until the page has replaced the element of the current answer."""
    answer_element = page.wait_for_selector("#answer")
    press_keys(page, *keys)
    page.wait_for_function(
        "element => !element.isConnected", arg=answer_element, timeout=NAVIGATION_TIMEOUT_MS
    )
