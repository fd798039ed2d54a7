"""The commands. Each imports its machinery when it runs, so that --help is quick."""

from __future__ import annotations

from typing import Any

import click

from bombyx.base.errors import BombyxError, ConfigError
from bombyx.base.logs import printable
from bombyx.cli import flags
from bombyx.version import __version__

_NOT_FOR_ONE_PAGE = ("output", "item_pipelines", "job", "retry_failed", "workers", "cluster", "min_items")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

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


@flags.with_crawl_flags()
@main.command()
@click.argument("spider", metavar="FILE.py[:CLASS]")
@click.option(
    "-a", "--arg", multiple=True, metavar="NAME=VALUE", help="An argument for the spider's __init__."
)
def run(**options: Any) -> int:
    """Run a spider.

    It starts afresh, and keeps a job under .bombyx/ that `bombyx resume` can continue. With --job,
    it continues that job. With no output and no pipeline, items go to standard output.

    \b
    bombyx run shop.py -o shop.csv -a category=silk --max-pages 100
    """
    from bombyx.cli import crawling

    return crawling.start("run", *flags.split(options))


@flags.with_crawl_flags()
@main.command()
@click.argument("url", nargs=-1)
@click.option("--urls", metavar="FILE", help="More start URLs, one a line; - is standard input.")
@click.option("--each", metavar="CSS", help="Make a row of each match, rather than of each page.")
@click.option(
    "--field", multiple=True, metavar="NAME=CSS[@ATTR]", help="A column. NAME[]= lists every match."
)
@click.option("--follow", multiple=True, metavar="CSS", help="Links to follow, on the same host.")
@click.option("--markdown", is_flag=True, help="Give each page as Markdown.")
@click.option("--render", is_flag=True, help="Run each page's JavaScript first.")
def scrape(**options: Any) -> int:
    """Crawl with no code.

    \b
    bombyx scrape shop.example --each .product --field name=h3 \\
        --field link=a@href --follow a.next -o products.csv
    """
    from bombyx.cli import crawling

    return crawling.start("scrape", *flags.split(options))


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
def status(job: str | None) -> int:
    """Show a job's progress and failures, also while it runs."""
    from bombyx.cli import crawling

    return crawling.status(job)


@flags.with_crawl_flags(without=_NOT_FOR_ONE_PAGE, view=False)
@main.command()
@click.argument("url")
@click.option("--render", is_flag=True, help="Run the page's JavaScript first.")
def shell(url: str, render: bool, **options: Any) -> None:
    """Try selectors at a Python prompt, with `response` ready."""
    from bombyx.cli.shell import interact

    interact(url, render, flags.settings_from(flags.split(options)[1]))


@main.command()
@click.argument("name")
@click.argument("url", required=False)
def new(name: str, url: str | None) -> None:
    """Write a spider and its test.

    The spider starts at URL, or else on the practice site.
    """
    from bombyx.cli import scaffold

    spider, test = scaffold.write(name, url)
    click.echo(f"Wrote {spider} and {test}.\nNext: bombyx run {spider} -o {spider.stem}.csv")


@flags.with_crawl_flags(without=("item_pipelines", "job", "retry_failed"))
@main.command()
@click.option("--serve", is_flag=True, help="Only serve the site, for your own spiders.")
@click.option("--port", default=8765, show_default=True, help="The port for --serve.")
def demo(serve: bool, port: int, **options: Any) -> int:
    """Crawl the bundled practice site, on this machine."""
    from bombyx.cli import demo

    return demo.serve(port) if serve else demo.run(*flags.split(options)[1:])
