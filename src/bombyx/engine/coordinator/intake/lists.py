"""Telling which of a page's new requests is the only way on, so that a blank there would end a list."""

import re
from itertools import islice

from bombyx.engine.messages import Batch
from bombyx.job.entries import Entry

_PAGING = re.compile(
    r"(?i)[?&][^=&]*(?:page|offset|start|skip|cursor|after|from|token|\bp\b)[^&]*|\bpage\b|\bindex\b|\.html?|[\W\d_]+"
)


def mark_way_on(page: Entry, batches: list[Batch], new: list[Entry]) -> None:
    """Set `way_on` for the one of the `new` requests that continues `page`, if only one does.

    That is the one with the page's callback whose URL differs only in its paging. Or it is the only request for
    that callback which the page made at all, and then it takes two such pages in a row to make a list.
    """
    callback = page.recipe.label or page.recipe.callback
    onward = [entry for entry in new if (entry.recipe.label or entry.recipe.callback) == callback]
    if not onward:
        return
    stem = _PAGING.sub("", page.url)
    alike = list(islice((entry for entry in onward if _PAGING.sub("", entry.url) == stem), 2))
    if len(alike) == 1:
        alike[0].way_on = 2
    elif (
        sum(len(each.urls) for each in batches if (each.recipe.label or each.recipe.callback) == callback)
        == 1
    ):
        onward[0].way_on = min(page.way_on + 1, 2)


def asks_for_itself(page: Entry, batches: list[Batch]) -> bool:
    """Whether the page's only request for its own callback is the very one that it answers."""
    recipe = page.recipe
    own = [
        each
        for each in batches
        if (each.recipe.label, each.recipe.callback) == (recipe.label, recipe.callback)
    ]
    is_alone = len(own) == 1 and own[0].urls == [page.url]
    return is_alone and own[0].recipe.variant == recipe.variant and not own[0].recipe.dont_filter
