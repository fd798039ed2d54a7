"""What a job remembers of each kind of page on a host, to judge blanks by. A change here is a new job format."""

from msgspec import Struct

from bombyx.job.entries import Entry


class Witness(Struct, array_like=True, gc=False):
    """A request that gave something and is safe to send again, with the size of its answer."""

    entry: Entry
    size: int


class Kind(Struct, array_like=True):
    """The pages of one host that are alike."""

    pages: int = 0
    gave: int = 0
    rows: int = 0
    """How many of its pages gave a row or a new request, and how many a row."""
    longest_run: int = 0
    """The most blanks in a row that a good page has followed."""
    witnesses: list[Witness] = []
    """The latest two."""
    first: Witness | None = None
    """The earliest, which is kept as a spare."""


def kind_names(entry: Entry) -> tuple[str, str, str]:
    """A page's three kinds: its callback, session and first path segment; its callback; and its whole host.

    The name of each starts with that of the next.
    """
    recipe, parts = entry.recipe, entry.url.partition("?")[0].split("/", 4)
    callback = f"{recipe.label or recipe.callback}\0"
    # Many pages share the first segment of /item/1 or /topic.php?t=1, and none that of /a-post/.
    is_shared = "?" in entry.url or (len(parts) > 4 and parts[4])
    segment = (parts[3] if is_shared else "") if parts[3] else "/"
    return f"{callback}{recipe.session}\0{segment}\0", callback, ""
