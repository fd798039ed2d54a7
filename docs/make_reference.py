"""Writes reference.md from the docstrings, the settings and the commands' help. `make docs` runs it."""

import dataclasses
import re
from pathlib import Path

import click
import griffe

import bombyx
from bombyx.cli.main import main

HERE = Path(__file__).parent
PACKAGE = griffe.load("bombyx", search_paths=[HERE.parent / "src"], docstring_parser="google")
SETTINGS = dataclasses.fields(bombyx.RunConfig)


def prose(text):
    """A docstring's words, in which a tag such as <table> is no markup."""
    return re.sub(r"(`+).*?\1|<", lambda found: "&lt;" if found[0] == "<" else found[0], text, flags=re.S)


def described(thing):
    """Its docstring's paragraphs, with each list of arguments or errors as bullets."""
    for section in thing.docstring.parsed if thing.docstring else ():
        if isinstance(section.value, list):
            yield "\n".join(
                f"- {'Raises ' * (section.kind == 'raises')}`{getattr(each, 'name', '') or each.annotation}`: "
                + prose(" ".join(each.description.split()))
                for each in section.value
            )
        else:
            yield prose(getattr(section.value, "description", section.value))


def spelled(name, thing):
    """The name as it is used, with any parameters and their defaults."""
    if thing.is_attribute:
        return name
    words = []
    for each in thing.parameters:
        kind = each.kind.name
        if kind == "keyword_only" and not any(word.startswith("*") for word in words):
            words.append("*")
        if kind.startswith("var_"):
            words.append("*" * (1 + (kind == "var_keyword")) + each.name)
        elif each.name not in ("self", "cls"):
            words.append(each.name + (f"={each.default}" if each.default else ""))
    return f"{'await ' * ('async' in thing.labels)}{name}({', '.join(words)})"


def entry(name, thing, public):
    has_parameters = not thing.is_class or ("__init__" in thing.members and name != "RunConfig")
    yield f"### {name}"
    if has_parameters and not thing.is_module:
        yield f"`{spelled(name, thing)}`"
    yield from described(thing)
    if not (thing.is_class or thing.is_module):
        return
    bases = [base for base in thing.mro() if base.name in public] if thing.is_class else []
    if bases:
        yield f"It has all that a [{bases[0].name}](#{bases[0].name.lower()}) has."
    for label, member in thing.all_members.items():
        is_inherited = member.is_alias and (thing.is_module or any(label in b.all_members for b in bases))
        if not (label.startswith("_") or is_inherited) and member.docstring:
            first, *rest = described(member)
            if not first.startswith("For the engine"):
                yield from (f"**`{spelled(label, member)}`** {first}", *rest)


def python():
    yield "## Python\n\nImport these from `bombyx`."
    public = sorted(set(bombyx.__all__) - {"__version__"}, key=str.lower)
    for name in public:
        thing = PACKAGE[name]
        yield from entry(name, thing.final_target if thing.is_alias else thing, public)
    yield from entry("testing", PACKAGE["testing"], public)


def settings():
    yield "## Settings"
    rows = ["| setting | default | takes | meaning |", "|---|---|---|---|"]
    for each in SETTINGS:
        kind, meaning = each.metadata["kind"], each.metadata["help"]
        rows.append(f"| `{each.name}` | `{each.default!r}` | {kind.wanted} | {prose(meaning)} |")
    yield "\n".join(rows)


def commands():
    yield "## Commands\n\nA command that crawls also takes each setting as a flag with dashes."
    settings = {each.name for each in SETTINGS}
    for name, command in main.commands.items():
        context = click.Context(command, info_name=name, terminal_width=110)
        formatter = context.make_formatter()
        formatter.write_usage(f"bombyx {name}", " ".join(command.collect_usage_pieces(context)))
        command.format_help_text(context, formatter)
        own = [each for each in command.params if each.name not in settings or name == "export"]
        if options := list(filter(None, (each.get_help_record(context) for each in own))):
            with formatter.section("Options"):
                formatter.write_dl(options)
        yield f"### bombyx {name}\n\n```text\n{formatter.getvalue()}```"


def reference():
    opening = "# Reference\n\n`make docs` writes this page from the source."
    return "\n\n".join([opening, *settings(), *commands(), *python()]) + "\n"


if __name__ == "__main__":
    (HERE / "reference.md").write_text(reference(), "utf-8")
