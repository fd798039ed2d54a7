"""What every crawler script is told: BENCHMARK_TASK="TASK OUTPUT CONCURRENCY URL..."."""

import os
from dataclasses import dataclass

TASK, OUTPUT, CONCURRENCY, *URLS = os.environ["BENCHMARK_TASK"].split()
CONCURRENCY = int(CONCURRENCY)
PER_HOST = min(CONCURRENCY, 32)

# The manuals link to other sites. This takes the links to their own pages alone, which keeps
# every crawler on 127.0.0.1.
OWN_PAGES = 'a[href*=".html"]:not([href*=":"]):not([href^="/"])'


@dataclass
class Product:
    id: str
    name: str
    price: str
    tags: list[str]


record = Product if TASK == "dataclass" else dict
if TASK == "pydantic":
    import pydantic

    class Model(pydantic.BaseModel):
        id: str
        name: str
        price: str
        tags: list[str]

    record = Model
