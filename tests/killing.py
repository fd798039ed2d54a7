"""Killing a crawl at a given step, and its workers at random."""

import random
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

import psutil
from helpers import IS_WINDOWS, running

STOP_AT_STEP = """
import itertools, os, sys, time
from bombyx.cli.main import main
from bombyx.job.job import Job
from bombyx.outputs import document

last, steps, has_stopped = sys.argv.pop(1), itertools.count(1), False

def mortal(function):
    def step(*arguments):
        global has_stopped
        is_batch = function is os_write and arguments[1]
        if not has_stopped and (str(next(steps)) == last or (is_batch and last == "the first batch")):
            has_stopped = True
            if is_batch:
                function(arguments[0], bytes(arguments[1][: len(arguments[1]) // 2]).rstrip())
            print("stopped", flush=True)
        while has_stopped:
            time.sleep(1)
        return function(*arguments)
    return step

os_write = document.write_all
document.write_all, os.fsync, os.replace, Job.commit = map(mortal, (os_write, os.fsync, os.replace, Job.commit))
main(sys.argv[1:])
"""


def dies_at(step, *arguments):
    """Run `bombyx`, and kill it at that write, sync, rename or commit. False if it has finished ok before.

    The kill comes from outside, since Wine may hang when a thread ends its own process.
    """
    command = [sys.executable, "-c", STOP_AT_STEP, step, *arguments]
    with running(*command, stdout=subprocess.PIPE, stderr=None) as process:
        has_stopped = process.stdout.readline().startswith(b"stopped")
        assert has_stopped or process.wait() == 0
    return has_stopped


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
