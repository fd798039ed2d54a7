"""What `bombyx scrape` does about the rest of a list: it follows it, or says how to."""

from __future__ import annotations

import dataclasses
from typing import Any

from bombyx.cli.readers import Found
from bombyx.cli.scrape_options import Options
from bombyx.html import pagers
from bombyx.http.links import Links, hint, leave_out
from bombyx.http.paging.steps import Step
from bombyx.http.paging.trail import Trail, drop_repeat, next_request
from bombyx.http.response import HtmlResponse

_FEW = 4
"""With more links to follow than this, a page is no step of one list."""


def paged(options: Options, response: HtmlResponse, found: Found) -> Found:
    """What the page gave, with the request for its next page where that is wanted."""
    follows_more = bool(options.follow or options.under or options.sitemap)
    if found.records is None or (not options.all_pages and (options.under or options.sitemap)):
        return found
    step = Step(response, found.records, found.data)
    if options.next:  # the browser turns the pages, and they share one request
        trail = Trail.of(response.request)
        trail.enter(step, options.all_pages)
        trail.report(response.url, has_ended=False, insists=True)
        trail.pass_to(response.request)
        return found
    render = response.request.render
    if render and not (render.scroll or render.more) and _needs_scrolling(step):
        scrolled = response.request.replace(render=dataclasses.replace(render, scroll=True))
        return Found([], [], [scrolled])
    if not options.all_pages:
        return _as_told(step, found)
    if (onward := next_request(step, {}, insists=not follows_more)) is None:
        _hint_at_a_button(step)
    elif options.denies(onward.url):
        leave_out("filtered")
        return found
    return found._replace(onward=[onward, *found.onward])


def _needs_scrolling(step: Step) -> bool:
    """Whether the list is longer than the page shows, and has no pager."""
    total = step.total(loosely=False)
    is_short = total is not None and total.before is None and total.rows > len(step.rows or ())
    return is_short and not step.ways()[0] and not pagers.next_button(step.response._page)


def _as_told(step: Step, found: Found) -> Found:
    """Follow only what --follow names. If that is the next page, keep count; if the next page is left, say so."""
    if sum(len(each) if type(each) is Links else 1 for each in found.onward) > _FEW:
        return found
    onward: list[Any] = [one for each in found.onward for one in (each if type(each) is Links else [each])]
    targets, trail = {request.url for request in onward}, Trail.of(step.response.request)
    # One link that has led from page to page is taken to go on doing so.
    if len(targets) != 1 or not (trail.pages or step.is_json):
        ways, is_sure = step.ways(trail.seen)
        targets.intersection_update(url for url, _ in ways)
        has_more = bool(ways) and (is_sure or len(ways) == 1) and not (trail.pages and step.is_json)
        if not targets and step.rows and (has_more or _hint_at_a_button(step)):
            if has_more:
                hint("next_page", "The list has a next page, which was not followed. Add --all-pages.")
            return found._replace(onward=onward)
    if not (targets or trail.pages or (not onward and step.total(loosely=False))):
        return found._replace(onward=onward)
    if not trail.enter(step, loosely=False):
        drop_repeat()
        return Found([], [], [])
    if step.is_json and trail.seen and trail.has_run_dry(step):
        return Found([], [], [])
    trail.report(step.response.url, has_ended=not onward, insists=False)
    return found._replace(onward=[trail.pass_to(each) if each.url in targets else each for each in onward])


def _hint_at_a_button(step: Step) -> bool:
    button = None if step.is_json or not step.rows else pagers.next_button(step.response._page)
    if button is not None:
        flag = "--more" if button[1] else "--next"
        hint(
            "next_button",
            f"The page has a button for more rows, which was not clicked. Name it with {flag} CSS.",
        )
    return button is not None
