import shutil
from contextlib import closing

import pytest

from tests.support.browser import MarkingServer, launch_chromium


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs Chromium")
    with launch_chromium() as chromium:
        yield chromium


@pytest.fixture
def start_server(classroom):
    """A function that runs `gailkit mark` on the class of `classroom` until the test ends."""

    def start_marking_server(*markers):
        return classroom.enter_context(closing(MarkingServer(classroom.output_directory, markers)))

    return start_marking_server
