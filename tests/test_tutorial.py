"""Tests the commands of docs/tutorial.md.

If the environment variable `SCREENSHOTS` names a directory, screenshots are saved there.
"""

import csv
import os
import re
import shutil
import subprocess
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.browser import MarkingServer, launch_chromium, open_page, press_keys_and_wait

ROOT = Path(__file__).parents[1]
MARK_COMMAND = "gailkit mark graded\n"
"""The tutorial command that runs through `MarkingServer`, since it needs a browser and blocks."""

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium"),
]


def run_commands(blocks, directory):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = ["bash", "-e", "-c", "".join(blocks)]
    subprocess.run(command, cwd=directory, env=os.environ | {"PATH": path}, check=True)


def save_screenshot(page, name):
    if directory := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=ROOT / directory / f"{name}.png")


def mark_all_answers(page):
    """Select the first rubric row for each ungraded answer, or 0 points if there is no rubric."""
    task_urls = page.eval_on_selector_all("td:first-child a", "links => links.map(a => a.href)")
    for url in task_urls:
        page.goto(url)
        page.wait_for_selector("#answer")
        while page.query_selector("#points"):
            if not page.query_selector("#rubric li"):
                press_keys_and_wait(page, "p", "0", "Enter")
                continue
            page.keyboard.press("1")
            if url.endswith("/why_imitate") and page.inner_text(".work"):
                save_screenshot(page, "marking")
            press_keys_and_wait(page, "Enter")


def test_tutorial_commands_fill_gradebook(tmp_path):
    tutorial = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    blocks = re.findall(r"(?s)```sh\n(.*?)```", tutorial)
    mark_index = blocks.index(MARK_COMMAND)
    checkout = tmp_path / "checkout"
    shutil.copytree(ROOT / "examples", checkout / "examples")
    run_commands(blocks[:mark_index], checkout)

    course = tmp_path / "my_course"
    graded = course / "graded"
    with closing(MarkingServer(graded, ["kim"])) as server, launch_chromium() as browser:
        page = open_page(browser, (graded / "report.html").as_uri())
        save_screenshot(page, "report")
        page.goto(server.links["kim"])
        save_screenshot(page, "progress")
        mark_all_answers(page)
        run_commands(blocks[mark_index + 1 :], course)
        page.goto((graded / "chidi/feedback.html").as_uri())
        save_screenshot(page, "feedback")

    with (graded / "grades.csv").open(encoding="utf-8") as file:
        expected = {row["student"]: row["score"] for row in csv.DictReader(file)}
    with (graded / "upload/gradebook.csv").open(encoding="utf-8") as file:
        uploaded = {row["Username"]: row["GAIL"] for row in csv.DictReader(file)}
    assert len(expected) == 5
    assert all(expected.values())
    assert uploaded == expected | {"fatima": ""}
    with zipfile.ZipFile(graded / "upload/feedback.zip") as archive:
        assert len(archive.namelist()) == 5
