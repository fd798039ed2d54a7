import os

import pytest
from dask_cluster import DaskCluster
from helpers import IS_WINDOWS
from hypothesis import HealthCheck, settings
from server import Site

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


pytest_plugins = ["commands", "lacking"]


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=10, help="how often the kill test kills its crawl")
    parser.addoption("--chaos-seed", type=int, default=0, help="for other walls and lapses")
    parser.addoption("--lapse-runs", type=int, default=1, help="how often the crawl of Django's admin is run")


def pytest_configure(config):
    if IS_WINDOWS:  # on asyncio's own loop, wreq leaves the socket that wakes it to the collector
        config.addinivalue_line("filterwarnings", "ignore:unclosed <socket.socket:ResourceWarning")


@pytest.fixture(autouse=True)
def own_folder_and_no_proxy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture
def serve():
    sites = []

    def start(routes=None, **options):
        sites.append(Site(routes, **options))
        return sites[-1]

    yield start
    for site in sites:
        site.close()


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with DaskCluster(tmp_path_factory.mktemp("dask")) as cluster:
        cluster.add_worker()
        cluster.add_worker()
        yield cluster


@pytest.fixture(params=["workers", "cluster"])
def remote(request):
    """The settings that run callbacks in other processes."""
    return (
        {"workers": 2}
        if request.param == "workers"
        else {"cluster": request.getfixturevalue("cluster").address}
    )


@pytest.fixture(params=["one_process", "workers", "cluster"])
def mode(request):
    """The settings for each of the three ways to run a crawl."""
    if request.param == "cluster":
        return {"cluster": request.getfixturevalue("cluster").address}
    return {"workers": 2} if request.param == "workers" else {}
