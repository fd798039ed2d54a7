"""Running a lease: middlewares, redirects, retry and the callback. Start at `worker`."""
