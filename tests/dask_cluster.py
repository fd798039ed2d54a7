"""A real Dask scheduler and worker processes, with every port on 127.0.0.1."""

import os
import sys
from contextlib import ExitStack

from helpers import need_module, running
from server import free_port

_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class DaskCluster(ExitStack):
    def __init__(self, folder):
        super().__init__()
        need_module("distributed")
        self._folder, port = folder, free_port()
        self.address = f"tcp://127.0.0.1:{port}"
        self.workers = []
        self._start("scheduler", "--port", port, port=port)

    def _start(self, role, *arguments, port=None, env=()):
        # The workers start in another folder, so they know the tests' spiders only as shipped code.
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *arguments, *_LOOPBACK]
        env = {
            **os.environ,
            "DASK_TEMPORARY_DIRECTORY": str(self._folder),
            "TMPDIR": str(self._folder),
            **dict(env),
        }
        return self.enter_context(running(*command, port=port, cwd=self._folder, env=env))

    def add_worker(self, **env):
        self.workers.append(self._start("worker", self.address, "--nthreads", 1, "--no-nanny", env=env))
        return self.workers[-1]
