import pytest
from helpers import Doing, collect


def made_and_dropped(method, argument):
    def parse(_, page):
        getattr(page, method)(argument)
        yield {"title": page.text_from("h1")}

    return parse


async def fetched(spider, page):
    return {"status": (await spider.fetch(page.follow("/next"))).status}


@pytest.mark.parametrize(
    ("parse", "hints"),
    [
        (lambda _, page: page.select_attrs("a", "href"), {"bare_url"}),
        (lambda _, page: page.url, {"bare_url"}),
        (made_and_dropped("follow", "/next"), {"unyielded"}),
        (made_and_dropped("follow_css", "a"), {"unyielded"}),
        (made_and_dropped("follow_links", "a"), {"unyielded"}),
        (lambda _, page: page.text_from("h1"), set()),
        (lambda _, page: page.follow_links(), set()),
        (lambda _, page: [link for link in page.follow_links() if "other" in link.url], set()),
        (fetched, set()),
    ],
)
def test_a_link_that_was_probably_meant_to_be_followed_gets_a_hint(serve, parse, hints):
    site = serve({"/": "<h1>Ties</h1><a href=/next>next</a>", "/next": "<h1>End</h1>"})
    assert collect(Doing(parse, site.url))[0].hints.keys() == hints
