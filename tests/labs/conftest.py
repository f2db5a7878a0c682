import sys

import pytest

from common.settings import run_script


@pytest.fixture
def run_command(tmp_path, monkeypatch, capfd):
    """A function that runs a command in this process, in `tmp_path`, and returns its output.

    A `KitError` becomes a `SystemExit` with its message, as on the command line.
    """
    monkeypatch.chdir(tmp_path)

    def run_with_options(main, config_class, options):
        monkeypatch.setattr(sys, "argv", ["gailkit", *options.split()])
        capfd.readouterr()
        run_script(main, config_class)
        return capfd.readouterr()

    return run_with_options
