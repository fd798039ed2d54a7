"""Extraction for the peers whose selectors are parsel's, or have its interface."""

from task import HEADINGS, JSON_LD, TASK, real_page, record


def products(page):
    if TASK == "xpath":
        for card in page.xpath("//article[@class='product']"):
            yield {
                "id": card.attrib["data-id"],
                "name": card.xpath("h3/a/text()").get(),
                "price": card.xpath("p[@class='price']/text()").get(),
                "tags": card.xpath(".//li[@class='tag']/text()").getall(),
            }
    else:
        for card in page.css("article.product"):
            yield record(
                id=card.attrib["data-id"],
                name=card.css("h3 a::text").get(),
                price=card.css(".price::text").get(),
                tags=card.css(".tag::text").getall(),
            )


def table(page):
    names = list(map(str, page.css("th::text").getall()))
    for row in page.css("tr")[1:]:
        yield dict(zip(names, row.css("td::text").getall(), strict=True))


def real(page, url):
    headings = [heading.xpath("string()").get() for heading in page.css(HEADINGS)]
    scripts = page.css(f"{JSON_LD}::text").getall()
    return real_page(url, page.css("title::text").get(), headings, len(page.css("a[href]")), scripts)


def manual(page, url):
    page.css("body script, body style").drop()
    text = " ".join(page.xpath("string(//body)").get().split())
    return {"url": url.partition("#")[0], "title": page.css("title::text").get(), "text": text}
