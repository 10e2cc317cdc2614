"""Running `deckpilot` commands in this process."""

import io
import json
from contextlib import redirect_stdout
from unittest.mock import patch

import pytest

from deckpilot.cli.main import main


def _exit(arguments):
    output = io.StringIO()
    command = patch("sys.argv", ["deckpilot", *map(str, arguments)])
    with command, redirect_stdout(output), pytest.raises(SystemExit) as ending:
        main()
    return ending.value.code, output.getvalue()


def run(*arguments):
    code, output = _exit(arguments)
    assert not code, code
    return output


def run_json(*arguments):
    return json.loads(run(*arguments, "--json"))


def failure(*arguments):
    """The one line that a failing command prints on standard error."""
    message, _ = _exit(arguments)
    assert isinstance(message, str)
    assert "\n" not in message
    return message
