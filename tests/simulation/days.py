"""One seeded crawl of a shop, on a healthy day or a bad one, and what came of it."""

import asyncio
import json
import math
import random
import shutil
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from bombyx import HtmlResponse, HttpError
from bombyx.engine.coordinator.stopping import Stopping
from bombyx.engine.run import drive, plan_for
from simulation.clock import run_virtually
from simulation.shop import FORM, HOME, Answer, Member, Shop, Shopper, framed, redirect

PATIENCE = 10
SYMPTOMS = {
    "lapse": ["login", "login with next", "form", 401, 404],
    "ban": [403, 404, "home", "sorry", "challenge"],
    "block": ["unusual traffic", "maintenance", "no body"],
    "outage": [502, 503, "dropped", "timeout"],
    "limiter": [403, 404, 429, "maintenance"],
}


@dataclass
class Trouble:
    """From its `start`, it takes so many answers or seconds. A limiter comes back; a lapse lasts until a login."""

    sort: str
    symptom: object
    start: int
    answers: float
    seconds: float
    spares_lists: bool
    quota: int
    since: float | None = None
    window: tuple = (0, 0)

    @classmethod
    def draw(cls, rng, pages):
        sort = rng.choice(list(SYMPTOMS))
        answers, seconds = math.inf, math.inf
        if sort not in ("lapse", "limiter") and (how := rng.random()) < 0.9:
            if how < 0.6:
                answers = rng.choice([1, 1, 2, 3, 5, 8, 15, 16, 17, 40])
            else:
                seconds = rng.choice([0.05, 0.3, 1, 3, 8, 30])
        start = rng.randrange(1, pages + 5)
        return cls(
            sort,
            rng.choice(SYMPTOMS[sort]),
            start,
            answers,
            seconds,
            rng.random() < 0.2,
            rng.choice([20, 60]),
        )

    def takes(self, number, is_list):
        if number < self.start or (is_list and self.spares_lists):
            return False
        now = time.monotonic()
        self.since = self.since or now
        if self.sort == "limiter":
            window = now // 2
            self.window = (window, self.window[1] + 1 if self.window[0] == window else 1)
            return self.window[1] > self.quota
        self.answers -= 1
        return self.answers >= 0 and now < self.since + self.seconds

    def answer(self, target):
        return {
            "login": redirect("/login"),
            "login with next": redirect(f"/login?next={target}"),
            "form": Answer(200, FORM),
            "home": redirect("/"),
            "sorry": redirect("/sorry"),
            "challenge": Answer(403, "Just a moment", {"cf-mitigated": "challenge"}),
            "unusual traffic": Answer(200, "<p>Our systems have detected unusual traffic from your network."),
            "maintenance": framed(
                "Back soon", f"<p>We are making things better. Reference {random.random()}"
            ),
            "no body": Answer(200),
        }.get(self.symptom) or Answer(self.symptom)


class Wire:
    """The transport: it stands between the crawl and the shop, and is where the troubles are."""

    def __init__(self, rng, shop, troubles):
        self.rng, self.shop, self.troubles = rng, shop, troubles
        self.requests, self.latency = 0, rng.choice([0.005, 0.02, 0.1])
        self.log = defaultdict(list)
        """For each target, what became of each request for it: the symptom of a trouble, or None."""
        self.kill_at, self.kill = 0, None

    async def send(self, hop):
        target = hop.url.removeprefix(HOME)
        await asyncio.sleep(self.latency * self.rng.random())
        self.requests += 1
        if self.requests == self.kill_at:
            self.kill()
        if (
            self.requests == 20_000
        ):  # a ban that sends /scroll home has the spider go round for as long as it lasts
            self.troubles = []
        is_list = target == "/" or self.shop.routes.get(target, [None])[0] == self.shop.list
        trouble = next((each for each in self.troubles if each.takes(self.requests, is_list)), None)
        if target.startswith("/login") and (
            trouble is None or trouble.sort == "lapse" or "login" in str(trouble.symptom)
        ):
            if hop.method == "POST":
                self.troubles = [each for each in self.troubles if each.sort != "lapse" or not each.since]
            trouble = None
        if target == "/sorry" or (trouble and trouble.symptom == "home" and target == "/"):
            trouble = None
        self.log[target].append(trouble and trouble.symptom)
        if trouble and trouble.symptom in ("dropped", "timeout"):
            await asyncio.sleep(hop.timeout * (trouble.symptom == "timeout"))
            raise HttpError("no answer", trouble.symptom, transient=True)
        if trouble:
            answer = trouble.answer(target)
        else:
            answer = framed("Sorry") if target == "/sorry" else self.shop.answer(hop.method, target)
        await asyncio.sleep(self.latency * self.rng.expovariate(1))
        headers = {"content-type": "text/html", **answer.headers}
        return HtmlResponse(hop.url, answer.status, headers, answer.body.encode(), hop.request)


class Day:
    """It crawls in the current folder. After `run`, `reports` has one for each run that was not killed."""

    def __init__(self, seed, is_bad, **shape):
        self.rng = rng = random.Random(f"{seed} {is_bad}")
        random.seed(seed)
        self.shop = shop = Shop(rng, **shape)
        self.troubles = [
            Trouble.draw(rng, len(shop.sorts)) for _ in range(rng.choice([1, 1, 1, 2, 3]) * is_bad)
        ]
        self.kills = [
            rng.randrange(1, len(shop.sorts) + 10) for _ in range(rng.choice([0, 0, 1, 2]) * is_bad)
        ]
        self.was_killed, self.wire, self.reports = False, Wire(rng, shop, self.troubles), []
        self.spider = rng.choice([Shopper, Member])(shop)
        self.settings = {
            "job": "day/job",
            "output": "day/rows.jsonl",
            "obey_robots": False,
            "patience": PATIENCE,
        }
        self.settings |= {"concurrency_per_host": rng.choice([1, 8, 8, 8, 32]), "timeout": 3}

    def run(self):
        shutil.rmtree("day", ignore_errors=True)
        run_virtually(self._runs())
        rows = Path("day/rows.jsonl").read_bytes().splitlines() if self.reports[-1].ok else []
        self.names = [name for row in rows if (name := json.loads(row)["name"])]
        self.empty_rows = len(rows) - len(self.names)
        return self

    async def _runs(self):
        """Go on after each kill. If the crawl is not ok, resume it once the site is well again."""
        while not self.reports:
            await self._run()
        self.sent_twice = self.shop.sent_twice  # `retry_failed` is the user's leave to send a POST again
        if not self.reports[-1].ok and self.troubles:
            self.wire.troubles, self.kills = [], []
            await self._run(retry_failed=True)

    async def _run(self, **settings):
        stopping, wire = Stopping(), self.wire

        def kill():  # what is on disk at this moment is all that the next run gets
            shutil.copytree("day", "killed")
            stopping.cancel()

        wire.kill_at, wire.kill = self.kills and wire.requests + self.kills.pop(), kill
        ending = await drive(
            plan_for(self.spider, self.settings | settings)._replace(transport=wire), stopping
        )
        if ending.error and not Path("killed").exists():
            raise ending.error
        if Path("killed").exists():
            shutil.rmtree("day")
            Path("killed").rename("day")
            self.was_killed = True
        else:
            self.reports.append(ending.report)
