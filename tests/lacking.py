"""A pytest plugin that ends a run by naming the programs that it lacked, and how many tests each one cost."""

from collections import Counter
from pathlib import Path

from helpers import LACKS


def pytest_addoption(parser):
    parser.addoption("--list-skipped", type=Path, help="a file for the ids of the tests that were skipped")
    parser.addoption("--only-listed", type=Path, help="run only the tests whose ids are in this file")


def pytest_collection_modifyitems(config, items):
    if listed := config.getoption("only_listed"):
        ids = set(listed.read_text("utf-8").splitlines())
        items[:] = [item for item in items if item.nodeid in ids]


def pytest_terminal_summary(terminalreporter, config):
    skipped = terminalreporter.stats.get("skipped", [])
    if listed := config.getoption("list_skipped"):
        listed.write_text("".join(f"{report.nodeid}\n" for report in skipped), "utf-8")
    reasons = Counter(report.longrepr[2].removeprefix("Skipped: ") for report in skipped)
    lacked = [
        (reason.removesuffix(LACKS), count) for reason, count in reasons.most_common() if LACKS in reason
    ]
    if lacked:
        terminalreporter.section("programs that this machine lacks, and the tests that were skipped for each")
        for program, count in lacked:
            terminalreporter.line(f"{count:5}  {program}")
        terminalreporter.line("On Debian, .ci/run installs them all.")
