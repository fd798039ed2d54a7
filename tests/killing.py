"""Killing a crawl's workers at random, for the chaos test and the kill test."""

import random
import threading
from contextlib import contextmanager, suppress

import psutil
from helpers import IS_WINDOWS


def worker_processes(parent):
    """The ids of the Bombyx workers that are children of this process."""
    found = []
    with suppress(psutil.Error):
        for child in psutil.Process(parent).children() if parent else ():
            with suppress(psutil.Error):
                # Wine tells no command line, but Windows has no resource tracker to tell the workers from.
                if child.name() == "python.exe" if IS_WINDOWS else "spawn_main" in " ".join(child.cmdline()):
                    found.append(child.pid)
    return found


@contextmanager
def workers_dying(site, parent, cluster, every, seed=1):
    """Kill a worker about `every` so many seconds: one of `cluster`'s, or else a child of `parent()`.

    On a busy machine that could be faster than workers start, so the site must have been crawled in between.
    """
    rng, done, kills = random.Random(seed), threading.Event(), []

    def kill():
        asked = len(site.log)
        while not done.wait(every * rng.uniform(0.5, 1.5)):
            if len(site.log) < asked + 50:
                continue
            asked = len(site.log)
            if cluster is not None:
                victim = cluster.workers.pop(0)
                victim.kill()
                kills.append(victim.pid)
                cluster.add_worker()
            elif workers := worker_processes(parent()):
                with suppress(psutil.Error):
                    psutil.Process(victim := rng.choice(workers)).kill()
                    kills.append(victim)

    (thread := threading.Thread(target=kill)).start()
    try:
        yield kills
    finally:
        done.set()
        thread.join()
