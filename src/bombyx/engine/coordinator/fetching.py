"""All that stands between the frontier and the wire, put together."""

import asyncio
from collections.abc import Awaitable, Callable

from bombyx.engine.coordinator.access.dispatcher import Dispatcher
from bombyx.engine.coordinator.access.logins import Logins
from bombyx.engine.coordinator.access.robots import Robots
from bombyx.engine.coordinator.access.sessions import Sessions
from bombyx.engine.coordinator.blocking.blanks import Blanks
from bombyx.engine.coordinator.channel import Inbox
from bombyx.engine.coordinator.commit.results import Results
from bombyx.engine.coordinator.intake.scope import Scope
from bombyx.engine.coordinator.observe.stalls import Stalls
from bombyx.engine.coordinator.observe.stats import Stats
from bombyx.engine.coordinator.plan import Plan
from bombyx.engine.coordinator.schedule.frontier import Frontier
from bombyx.engine.coordinator.stopping import Stopping
from bombyx.engine.messages import RunInfo, Workers
from bombyx.engine.worker.fetcher import Fetcher
from bombyx.engine.worker.worker import Worker
from bombyx.job.job import Job


class Fetching:
    """Owns the workers and the parts that answer them: dispatch, robots.txt, sessions, logins and blanks.

    It also owns this process's fetcher, which serves those parts and the spider's hooks in every mode.
    `spawn` starts a task whose errors stop the crawl.
    """

    def __init__(
        self,
        plan: Plan,
        info: RunInfo,
        job: Job,
        frontier: Frontier,
        scope: Scope,
        results: Results,
        stats: Stats,
        stopping: Stopping,
        spawn: Callable[[Callable[[], Awaitable[None]]], asyncio.Task[None]],
    ) -> None:
        self._spider, self._config = spider, config = plan.spider, plan.config
        self._info, self._frontier, self._stopping = info, frontier, stopping

        def fetcher() -> Fetcher:
            return self._fetcher

        sessions = Sessions(job, config.cookies_file)
        self._robots = robots = Robots(job, config, frontier, stopping, fetcher)
        self._logins = logins = Logins(
            spider,
            job,
            sessions,
            scope,
            lambda *which: self.blanks.rule.witness_for(*which),
            stopping,
            fetcher,
        )
        self._dispatcher = dispatcher = Dispatcher(
            plan, job, frontier, scope, robots, sessions, logins, results, stopping.wake
        )
        self.blanks: Blanks = Blanks(
            job, config, frontier, results, dispatcher, logins, stats, spawn, fetcher
        )
        self._stalls = Stalls(frontier)
        self._inbox = Inbox(dispatcher, sessions, logins, self.blanks, self._stalls, results, stopping)
        self._fetcher: Fetcher = Fetcher(spider, config, self._inbox, info, plan.transport)
        self.fetch, self.codec, self.room = self._fetcher.fetch, self._fetcher.codec, dispatcher.room
        self._workers: Workers | None = None

    async def start_workers(self) -> None:
        """Start the one worker in this process, or those elsewhere."""
        spider, config = self._spider, self._config
        if config.distributed:
            from bombyx.engine.remote.pool import Pool

            self._workers = pool = Pool(spider, config, self._info, self._inbox, self._stopping.by_error)
            await pool.open()
        else:
            self._workers = Worker(spider, config, self._inbox, self._fetcher)

    def dispatch(self, leases_too: bool) -> None:
        """Serve the asks that are due, and with `leases_too` the queue."""
        self._dispatcher.dispatch(self._workers if leases_too else None)
        if leases_too and self.blanks.rule.in_doubt and not (self._frontier.leased or self.blanks.waiting):
            self.blanks.review(is_idle=True)
            # Blanks may fill all the room under `max_pages`, while they wait for one that is to be asked again.
            if self.blanks.rule.is_asking and not self.blanks.waiting:
                self._dispatcher.dispatch(self._workers, least=1)

    def tick(self) -> None:
        """Call ten times a second."""
        self._dispatcher.find_hung()
        self.blanks.review(is_idle=False, on_tick=True)

    def notices(self) -> list[str]:
        """What the crawl is waiting for, in sentences."""
        return [*list(self.blanks.walls.values())[:5], *self._stalls.sentences()[:5]]

    async def halt(self) -> None:
        """Abandon all that is under way. The leases stay in the job's queue."""
        if self._workers is not None:
            await self._workers.halt()
        await self.blanks.halt()
        await self._logins.halt()
        await self._robots.halt()
        self._dispatcher.release_all()

    async def close(self) -> None:
        """Close the connections, after the spider's last hook."""
        await self._logins.halt()
        await self._robots.halt()
        await self._fetcher.close()
        self._dispatcher.cancel_timer()
