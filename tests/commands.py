"""Fixtures that run `bombyx` in the test's own process."""

import json
import shlex

import pytest
from click.testing import CliRunner

import bombyx
from bombyx.cli.main import main


@pytest.fixture
def cli(capfd, monkeypatch):
    """Runs a command in this process, which is ten times as quick as in a new one."""
    monkeypatch.setattr("logging.root.handlers", [])

    def run(line, status=0):
        done = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
        out, err = capfd.readouterr()
        assert done.exit_code == status, done.stderr + err
        return done.stdout + out, done.stderr + err

    yield run
    bombyx.base.logs.log.logger.setLevel("NOTSET")


@pytest.fixture
def scrape(cli):
    return lambda line: [json.loads(row) for row in cli(f"scrape {line}")[0].splitlines()]
