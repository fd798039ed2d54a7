"""The commands. Each imports its machinery when it runs, so that --help is quick."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

from bombyx.base import system
from bombyx.base.errors import BombyxError, ConfigError
from bombyx.base.logs import printable
from bombyx.cli import flags
from bombyx.cli.scrapy_flags import with_scrapy_flags
from bombyx.version import __version__

_like = click.option(
    "--like", metavar="TEXT", help="Pick the records that hold this text, as you see it on the page."
)
_examples = click.option(
    "--examples",
    metavar="FILE",
    help="Find the selectors that give the values in this spreadsheet or export.",
)


def _rendering(command: Callable[..., Any]) -> Callable[..., Any]:
    """The options that say what a browser does with a page. Each implies --render."""
    options = [
        click.option(
            "--render", is_flag=True, help="Run each page's JavaScript first. The next five imply it."
        ),
        click.option("--wait-for", metavar="CSS", help="Wait until this appears."),
        click.option("--scroll", is_flag=True, help="Scroll down until the page stops growing."),
        click.option(
            "--click", metavar="CSS", help="Click this once if it appears, as for a consent dialog."
        ),
        click.option("--more", metavar="CSS", help="Click this until it is gone, and then read the page."),
        click.option("--next", metavar="CSS", help="Read the page, click this, and repeat until it is gone."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def main(self, *args: Any, **options: Any) -> Any:
        system.use_utf8()
        # On Windows, click would take a selector for a pattern of files, and expand %A% and $A in a URL.
        return super().main(*args, windows_expand_args=False, **options)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            ctx.exit(super().invoke(ctx) or 0)
        except BombyxError as error:
            if not isinstance(error.__cause__, BombyxError | None):
                from bombyx.engine.failures import user_traceback

                click.echo(user_traceback(error.__cause__), err=True, nl=False)
            click.echo(f"{type(error).__name__}: {printable(str(error))}", err=True)
            ctx.exit(2 if isinstance(error, ConfigError) else 1)
        except KeyboardInterrupt:
            ctx.exit(130)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120}
)
@click.version_option(__version__, prog_name="bombyx")
def main() -> None:
    """Scrape the web, fast, and lose nothing.

    Exit status: 0 ok, 1 something failed, 2 wrong usage, 130 or 143 stopped by a signal.
    """


@with_scrapy_flags
@flags.with_crawl_flags()
@main.command()
@click.argument("spider", metavar="FILE.py[:CLASS] | DIR[:NAME] | NAME")
@click.option(
    "-a", "--arg", multiple=True, metavar="NAME=VALUE", help="An argument for the spider's __init__."
)
def run(**options: Any) -> int:
    """Run a spider.

    It starts afresh, and keeps a job under .bombyx/ that `bombyx resume` can continue. With --job,
    it continues that job. With no output and no pipeline, items go to standard output.
    Given a folder, it runs all its spiders side by side. In a Scrapy project it takes a
    spider's name, and -o adds to a file as it does in Scrapy.

    \b
    bombyx run shop.py -o shop.csv -a category=silk --max-pages 100
    """
    from bombyx.cli import crawling, projects

    arguments, given, view = flags.split(options)
    if projects.is_project(arguments["spider"]):
        return projects.run(arguments, given, view)
    return crawling.start("run", arguments, given, view)


@main.command("list")
@click.argument("folder", metavar="[DIR]", default=".")
def list_(folder: str) -> int:
    """List a folder's spiders, or a Scrapy project's."""
    from bombyx.cli import projects

    return projects.list_spiders(folder)


@main.command()
@click.option("-s", "--set", multiple=True, metavar="NAME=VALUE", help="A Scrapy setting.")
def check(**options: Any) -> int:
    """List a Scrapy project's spiders that cannot run, and why. It makes no request."""
    from bombyx.cli import scrapy_projects

    return scrapy_projects.check(options)


@flags.with_crawl_flags(without=flags.NOT_FOR_ONE_PAGE, view=False)
@main.command()
@click.argument("url", metavar="URL | FILE", required=False)
@_like
@_examples
@click.option("--json", "as_json", is_flag=True, help="Give it as short JSON.")
@click.option("--show", metavar="FILE.html", help="Write a copy of the page with the records outlined.")
@_rendering
def inspect(
    url: str | None, like: str | None, examples: str | None, as_json: bool, show: str | None, **options: Any
) -> int:
    """Show what can be had from a page.

    That is its repeating records, tables and JSON, its next page and its sitemap. The last line is the
    `bombyx scrape` command for the best of them.

    \b
    bombyx inspect shop.example/ties --like "Indigo satin"
    """
    from bombyx.cli.inspect import inspect
    from bombyx.cli.scrape_options import Options

    arguments, given, _ = flags.split(options)
    if examples:
        from bombyx.cli.examples import commands

        if like or show:
            raise ConfigError("--examples cannot go with --like or --show.")
        return commands.inspect(examples, Options(url=[url] if url else [], **arguments), as_json, given)
    if url is None:
        raise ConfigError("give the URL of a page, a saved page, or --examples FILE.")
    return inspect(Options(url=[url], **arguments), like, as_json, Path(show) if show else None, given)


@flags.with_crawl_flags()
@main.command()
@click.argument("url", nargs=-1)
@click.option("--auto", is_flag=True, help="Find the rows and the next page, and print the command for them.")
@_like
@_examples
@click.option(
    "--urls", metavar="FILE", help="Start URLs in a text, CSV, TSV or .xlsx file; - is standard input."
)
@click.option("--url-column", metavar="NAME", help="The column of that file that holds the URLs.")
@click.option("--urls-only", is_flag=True, help="Leave that file's other columns out of the rows.")
@click.option("--sitemap", is_flag=True, help="Scrape the pages in the site's sitemap, or in the one given.")
@click.option("--each", metavar="CSS", help="Make a row of each match, rather than of each page.")
@click.option(
    "--table",
    is_flag=False,
    flag_value="",
    metavar="[CSS]",
    help="Take a table's rows; by default the largest's.",
)
@click.option(
    "--json", metavar="PATH", help="Take the rows from JSON. PATH, fields and links are then JMESPath."
)
@click.option(
    "--field",
    multiple=True,
    metavar="NAME=CSS[@ATTR]",
    help="A column. NAME[]= lists every match, NAME:number= reads an amount, and NAME:date= a date.",
)
@click.option(
    "--detail", metavar="CSS", help="The link from each row to its own page; with --table, or a heading."
)
@click.option("--detail-field", multiple=True, metavar="NAME=CSS[@ATTR]", help="A column from that page.")
@click.option("--all-pages", is_flag=True, help="Go on to the list's next page, until its end.")
@click.option("--follow", multiple=True, metavar="CSS", help="Links to follow, on the same host.")
@click.option(
    "--under",
    multiple=True,
    metavar="PREFIX",
    help="Keep to links under this URL or path. Alone, follow them all.",
)
@click.option(
    "--deny", multiple=True, metavar="PATTERN", help="Leave out URLs that match this regular expression."
)
@click.option("--markdown", is_flag=True, help="Give the main content, or each --each match, as Markdown.")
@click.option(
    "--product", is_flag=True, help="Give each page's product, or each --detail page's, with its price."
)
@click.option(
    "--article", is_flag=True, help="Give each page's article, or each --detail page's, with its authors."
)
@click.option("--plain", is_flag=True, help="Leave link targets and images out of the Markdown.")
@click.option(
    "--download", metavar="CSS", help="Save the files that each row links to, and list their paths."
)
@click.option("--download-to", metavar="DIR", help="The folder for those files. The default is files/.")
@_rendering
def scrape(auto: bool, like: str | None, examples: str | None, **options: Any) -> int:
    """Crawl with no code. XPath goes wherever CSS does.

    \b
    bombyx scrape shop.example --auto -o products.xlsx
    bombyx scrape shop.example --each .product --field name=h3 \\
        --field price:number=.price --all-pages -o products.csv
    bombyx scrape docs.example/guide/ --under /guide/ --markdown -o guide/
    """
    from bombyx.cli import crawling
    from bombyx.cli.scrape_options import Options

    arguments, given, view = flags.split(options)
    if not arguments["url"] and not arguments["urls"] and arguments["table"]:  # as in `--table URL`
        arguments |= {"url": [arguments["table"]], "table": ""}
    has_markdown = arguments["markdown"] or arguments["article"]
    if not has_markdown and any(path.endswith("/") for path in given.get("output", ())):
        raise ConfigError(
            "an output that ends in / is a folder of Markdown files. Add --markdown, or name a file."
        )
    if examples and (auto or like):
        raise ConfigError("--auto and --examples each find the rows. Give one of them.")
    if examples:
        from bombyx.cli.examples import commands

        arguments = commands.scrape(examples, Options(**arguments), given, view.quiet or view.log_json)
    elif auto or like:
        from bombyx.cli.inspect import automatic

        for_page = flags.for_one_page(given)
        arguments = automatic(Options(**arguments), like, given, for_page, view.quiet or view.log_json)
    return crawling.start("scrape", arguments, given, view)


@flags.with_crawl_flags(without=("job",))
@main.command()
@click.argument("path", metavar="[JOB]", required=False)
def resume(**options: Any) -> int:
    """Continue a job, by default the latest.

    It remembers the spider, its arguments, the outputs and the flags. Flags given here replace
    those: `--max-pages none` lifts a limit.
    """
    from bombyx.cli import crawling

    arguments, given, view = flags.split(options)
    return crawling.resume(arguments["path"], given, view)


@main.command()
@click.argument("job", required=False)
@click.option("--json", "as_json", is_flag=True, help="Give it all as JSON.")
def status(job: str | None, as_json: bool) -> int:
    """Show a job's progress and failures, also while it runs."""
    from bombyx.cli import crawling

    return crawling.status(job, as_json)


@main.command()
@click.argument("job", required=False)
@click.option("-o", "--output", multiple=True, metavar="PATH", help="Where the rows go.  [default: -]")
@click.option("--escape-formulas/--no-escape-formulas", default=True, help="As for run.")
def export(job: str | None, output: tuple[str, ...], escape_formulas: bool) -> int:
    """Write a job's rows to any output, fetching nothing."""
    from bombyx.cli.export import export

    return export(job, output, escape_formulas)


@flags.with_crawl_flags(without=flags.NOT_FOR_ONE_PAGE, view=False)
@main.command()
@click.argument("url")
@click.option("--render", is_flag=True, help="Run the page's JavaScript first.")
def shell(url: str, render: bool, **options: Any) -> None:
    """Try selectors at a Python prompt, with `response` ready."""
    from bombyx.cli.shell import interact

    interact(url, render, flags.settings_from(flags.split(options)[1]))


@flags.with_crawl_flags(without=flags.NOT_FOR_ONE_PAGE, view=False)
@main.command()
@click.argument("name")
@click.argument("url", required=False)
@click.option(
    "--auto", is_flag=True, help="Write the selectors for the page's records, and a test on the saved page."
)
@_like
@_examples
@click.option("--render", is_flag=True, help="With --auto or --examples, run the page's JavaScript first.")
def new(
    name: str,
    url: str | None,
    auto: bool,
    like: str | None,
    examples: str | None,
    render: bool,
    **options: Any,
) -> None:
    """Write a spider and its test.

    The spider starts at URL, or else on the practice site. Settings apply only to the pages that it looks at.
    """
    from bombyx.cli import inspect, scaffold
    from bombyx.cli.scrape_options import Options

    look = None
    if (auto or like or render) and not examples:
        if url is None:
            raise ConfigError("--auto needs a URL to look at: bombyx new NAME URL --auto")
        look = partial(
            inspect.chosen,
            Options(url=[url], render=render),
            like,
            flags.settings_from(flags.split(options)[1]),
        )
    if examples:
        from bombyx.cli.examples.spider import write

        start = Options(url=[url] if url else [], render=render)
        spider, *others = write(name, examples, start, flags.split(options)[1])
    else:
        spider, *others = scaffold.write(name, url, look)
    click.echo(f"Wrote {spider} and {' with '.join(map(str, others))}.")
    click.echo("Next: " + system.bombyx_command("run", str(spider), "-o", f"{spider.stem}.csv"))


@flags.with_crawl_flags(without=("item_pipelines", "job", "retry_failed"))
@main.command()
@click.option("--serve", is_flag=True, help="Only serve the site, for your own spiders.")
@click.option("--port", default=8765, show_default=True, help="The port for --serve.")
def demo(serve: bool, port: int, **options: Any) -> int:
    """Crawl the bundled practice site, on this machine."""
    from bombyx.cli import demo

    return demo.serve(port) if serve else demo.run(*flags.split(options)[1:])
