"""A report as people read it. Each line is a style and plain text: nothing from a site is markup."""

import textwrap
from collections.abc import Iterator, Mapping

from bombyx.base import system
from bombyx.base.logs import printable
from bombyx.cli.flags import flag_name
from bombyx.report import Report, counted

Line = tuple[str, str]

_MOST_SHOWN = 8


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.{2 if seconds < 1 else 1}f} s"
    minutes, whole = divmod(int(seconds), 60)
    return f"{minutes} min {whole} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def _counts(counts: Mapping[str, int]) -> str:
    ordered = sorted(counts.items(), key=lambda pair: -pair[1])
    return ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in ordered)


def _percent(part: int, whole: int) -> str:
    """Never 0% or 100% by rounding: one gap in ten thousand is what the reader is looking for."""
    return (
        f"{100 * part // whole}%" if part in (0, whole) else f"{min(max(100 * part / whole, 0.1), 99.9):.1f}%"
    )


def _headline(report: Report, running: bool) -> Line:
    figures = (
        f"{counted(report.items, 'item')} from {counted(report.pages, 'page')} in {duration(report.elapsed)}"
    )
    if running or not report.reason:
        return "bold yellow", f"{'Running' if running else 'Ended without closing'}: {figures}"
    if report.reason == "already_finished":
        return "bold", f"This job has already finished, so there is nothing to do: {figures}"
    if report.reason == "interrupted":
        return "bold yellow", f"Interrupted: {figures}"
    if not report.ok:
        return "bold red", f"Not ok: {figures}"
    ending = "Done" if report.finished else f"Stopped at {flag_name(report.reason)}"
    return "bold green", f"{ending}: {figures}"


def _details(report: Report) -> Iterator[tuple[str, str, str]]:
    for problem in report.problems:
        if problem != "it was interrupted":
            yield "red", "problem", problem
    changes = {name: getattr(report, name) for name in ("new", "changed", "unchanged", "gone")}
    if any(changes.values()):
        yield "", "changes", ", ".join(f"{count:,} {name}" for name, count in changes.items())
    if report.files:
        yield "", "files", ", ".join(f"{count:,} {name}" for name, count in report.files.items())
    if report.fields:
        shares = [f"{name} {_percent(count, report.items)}" for name, count in report.fields.items()]
        yield "", "filled", ", ".join(shares)
    if empty := [name for name, count in report.fields.items() if not count]:
        yield "yellow", "never filled", ", ".join(empty)
    for selector, place in list(report.unmatched_selectors.items())[:_MOST_SHOWN]:
        yield "yellow", "never matched", f"{selector}  ({place})" if place else selector
        if selector in report.likely_causes:
            yield "", "likely cause", report.likely_causes[selector]
    for label, counts in (("skipped", report.skipped), ("unreadable", report.unreadable)):
        if counts:
            yield "", label, _counts(counts)
    if report.retries:
        yield "", "retried", counted(report.retries, "time")
    for label, count in (("dropped", report.dropped), ("held back", report.held_items)):
        if count:
            yield "", label, counted(count, "item")
    if report.counters:
        yield "", "counted", ", ".join(f"{name} {amount:,}" for name, amount in report.counters.items())
    yield from (("yellow", "hint", text) for subject, text in report.hints.items() if subject != "mend")
    if report.missing:
        yield "", "missing", f"{counted(report.missing_count, 'dead link')}, such as {report.missing[0].url}"
    if report.pending:
        yield "", "still queued", counted(report.pending, "request")


def _failures(report: Report) -> Iterator[Line]:
    for group in report.failure_groups[:_MOST_SHOWN]:
        yield "red", f"  {group.count:,} failed: {group.example.message}"
        yield "", f"    such as {group.example.url}"
        for line in group.example.traceback.splitlines()[-12:]:
            yield "dim", f"    {line}"
    if more := sum(group.count for group in report.failure_groups[_MOST_SHOWN:]):
        yield "red", f"  and {more:,} with other causes: --report lists them"


def next_command(report: Report) -> str | None:
    if report.job is None:
        return None
    resume = system.bombyx_command("resume", report.job)
    if report.reason.startswith("max_") and report.reason != "max_seconds":
        return f"{resume} {flag_name(report.reason)} none"
    if not report.finished:
        return resume + " --retry-failed" * (report.reason == "fail_fast")
    return f"{resume} --retry-failed" if report.failure_groups else None


def lines(report: Report, outputs: list[str], width: int, *, running: bool = False) -> list[Line]:
    summary = [_headline(report, running)]
    details = [("", "written to", ", ".join(outputs))] if outputs else []
    for style, label, text in [*details, *_details(report)]:
        wrapped = textwrap.wrap(
            printable(text), width, initial_indent=f"  {label:15}", subsequent_indent=" " * 17,
            break_long_words=False, break_on_hyphens=False,
        )  # fmt: skip
        summary += [(style, line) for line in wrapped]
    summary += _failures(report)
    if "mend" in report.hints:  # it ends in a command, which must stay on one line
        summary.append(("bold", report.hints["mend"]))
    if not running and (command := next_command(report)):
        summary.append(("bold", f"Next: {command}"))
    return [(style, printable(text)) for style, text in summary]
