"""Holding a simulated crawl against what the shop really had."""

from collections import Counter

from simulation.days import Day
from simulation.shop import Member

PAGES_THAT_SAY_NOTHING = ("maintenance", "form", "sorry", "home", "login")
"""Blocks that only a callback can tell from the page that was asked for."""


def faults(day):
    """What must never happen, in words."""
    twice = [name for name, count in Counter(day.names).items() if count > 1]
    found = [f"the row {name} came twice" for name in twice]
    if not day.was_killed:  # after a kill, the requests since the last commit are made again
        found += [f"the POST for item{n} was acted on twice" for n in day.sent_twice]
    if not day.troubles and not day.reports[0].ok and not looks_walled(day.shop):
        found.append(f"a healthy crawl is not ok: {day.reports[0].problems}")
    return found + [
        f"{name} is lost, and the crawl is ok" for name, why in losses(day).items() if why is None
    ]


def looks_walled(shop):
    """Whether nine in ten of its items lead to the home page or to a login, which the rule takes for a wall."""
    met = Counter(shop.sorts)
    ends = max(met["alias"], met["members"])
    others = len(shop.sorts) - sum(met[sort] for sort in ("alias", "members", "dead"))
    posts = met["post"] + met["post_303"]  # these have a callback of their own where the others are fetched
    return ends >= 4 and ends >= 9 * (others - posts * shop.fetches)


def losses(day):
    """For each row that an ok crawl lacks, and whose link it had: the limit of the rule that admits it, or None."""
    shop, lost = day.shop, day.shop.rows - set(day.names) if day.reports[-1].ok else set()
    found = {name: _excuse(day, "/scroll", "once") for name in lost if name.startswith("batch")}
    for n, pages in enumerate(shop.lists):
        for p, items in enumerate(pages):
            if f"list{n}.{p}" in lost:
                found[f"list{n}.{p}"] = _excuse(day, shop.list_path.format(n, p + 1), "list")
                break
            for item in (item for item in items if f"item{item}" in lost):
                found[f"item{item}"] = _excuse(day, shop.item_path.format(item), shop.sorts[item], item)
    return found


def _excuse(day, target, sort, item=None):
    log, shop = day.wire.log, day.shop
    answers = log[target]
    if None in answers and sort in ("once", "spent") and (day.was_killed or len(answers) > 1):
        return "used up"
    # Where the page redirects, the trouble may have met the second hop.
    hops = [each for hop, met in log.items() if f"?id={item}&" in f"{hop}&" and hop != target for each in met]
    symptoms = [each for each in answers + hops if each]
    if not symptoms:
        return None
    if "post" in sort:
        return "POST"
    if sort == "once" and any(hops):
        return "used up"
    if shop.fetches and sort != "list" and symptoms[-1] in PAGES_THAT_SAY_NOTHING:
        return "fetch"
    if sort != "list" and not any(name.startswith("item") for name in day.names):
        return "no page of its kind"
    if any(each.spares_lists for each in day.troubles) and _only_lists_can_witness(day):
        return "the lists are served"
    if len(symptoms) > 1:
        return "false twice"
    if sum(each in ("dead", "empty", "alias", "members") for each in shop.sorts) > len(shop.sorts) / 5:
        return "many blanks"
    return None


def _only_lists_can_witness(day):
    """Whether items and lists are of one kind, or no plain GET of an item got through at its first try."""
    shop = day.shop
    if shop.one_callback and shop.item_path.endswith("/view"):  # each item has a folder of its own
        return True
    plain = (shop.item_path.format(n) for n, sort in enumerate(shop.sorts) if sort in ("plain", "spent"))
    return not any(day.wire.log[target][:1] == [None] for target in plain)


def added_requests(seed, shares):
    """The share that the checks add to a healthy crawl of 2,000 pages."""
    day = Day(seed, False, pages=2000, shares=shares).run()
    assert not faults(day)
    shop = day.shop
    pages = (
        1
        + shop.batches
        + bool(shop.batches)
        + sum(len(each) + (shop.list_end != "no link") for each in shop.lists)
    )
    redirects = sum(sort in ("alias", "members", "once", "signed", "post_303") for sort in shop.sorts)
    return day.wire.requests / (pages + len(shop.sorts) + redirects + isinstance(day.spider, Member)) - 1
