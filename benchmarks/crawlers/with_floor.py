"""The floor: Bombyx's libraries in a bare loop, with no framework."""

import asyncio

import can_ada
import msgspec
import turbohtml
import uvloop
import wreq
from task import CONCURRENCY, HEADINGS, JSON_LD, OUTPUT, OWN_PAGES, TASK, URLS, real_page


def shop(url, body):
    page = turbohtml.parse(body.decode(), positions=False)
    items = [
        {
            "id": card.attr("data-id"),
            "name": card.select_one("h3 a").text,
            "price": card.select_one(".price").text,
            "tags": [tag.text for tag in card.select(".tag")],
        }
        for card in page.select("article.product")
    ]
    return items, [link.attr("href") for link in page.select("a[href]")]


def api(url, body):
    answer = msgspec.json.decode(body)
    return answer["items"], answer["next"]


def manual(url, body):
    page = turbohtml.parse(body.decode(), positions=False)
    text = " ".join(page.select_one("body").remove("script,style").text.split())
    hrefs = {link.attr("href").partition("#")[0] for link in page.select(OWN_PAGES)}
    return [{"url": url, "title": page.select_one("title").text, "text": text}], hrefs


def real(url, body):
    page = turbohtml.parse(body, encoding="utf-8", positions=False)
    title, links = page.select_one("title"), len(page.select("a[href]"))
    headings, scripts = ([each.text for each in page.select(wanted)] for wanted in (HEADINGS, JSON_LD))
    return [real_page(url, title and title.text, headings, links, scripts)], []


async def main():
    client = wreq.Client(
        runtime=wreq.Runtime(workers=1),
        no_proxy=True,
        cookie_store=True,
        tls_verify=wreq.CertStore(default_paths=True),
    )
    queue, seen, parse = asyncio.Queue(), set(URLS), globals()[TASK]
    encode = msgspec.json.Encoder().encode_lines

    async def work():
        while True:
            url = await queue.get()
            response = await client.get(url)
            body = b"".join([chunk async for chunk in response.stream()])
            if response.status.as_int() == 200:
                items, hrefs = parse(url, body)
                out.write(encode(items))
                base = can_ada.parse(url)
                for href in hrefs:
                    if (link := str(base + href)) not in seen:
                        seen.add(link)
                        queue.put_nowait(link)
            queue.task_done()

    with open(OUTPUT, "wb") as out:
        for url in URLS:
            queue.put_nowait(url)
        tasks = [asyncio.create_task(work()) for _ in range(CONCURRENCY)]
        await asyncio.wait([asyncio.create_task(queue.join()), *tasks], return_when=asyncio.FIRST_COMPLETED)


uvloop.run(main())
