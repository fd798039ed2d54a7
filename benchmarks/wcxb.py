"""Reading and scoring WCXB, the Web Content Extraction Benchmark. The data is not part of this project."""

import gzip
import json
import re
import zlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

CREDIT = (
    "Pages and their main text: WCXB by Murrough Foley, CC BY 4.0, "
    "https://github.com/Murrough-Foley/web-content-extraction-benchmark"
)
DATA_HELP = "WCXB's dev folder, which holds html/ and ground-truth/"


@dataclass(frozen=True)
class Page:
    path: Path
    url: str
    kind: str
    main_text: str

    @property
    def body(self) -> bytes:
        return gzip.decompress(self.path.read_bytes())

    @property
    def set_aside(self) -> bool:
        """A fifth of the sites, with all their pages, is never fitted on."""
        site = (urlsplit(self.url).hostname or self.path.name.partition(".")[0]).removeprefix("www.")
        return zlib.crc32(site.encode()) % 5 == 0


def pages(folder: Path) -> list[Page]:
    found = []
    for path in sorted(folder.glob("ground-truth/*.json")):
        record = json.loads(path.read_bytes())
        kind = record.get("_internal", {}).get("page_type", "article")
        kind = kind["primary"] if isinstance(kind, dict) else kind
        main_text = record["ground_truth"].get("main_content") or ""
        found.append(Page(folder / "html" / f"{path.stem}.html.gz", record.get("url") or "", kind, main_text))
    if not found:
        raise SystemExit(f"{folder} has no ground-truth/*.json. Give {DATA_HELP}.")
    return found


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def score(found: str, expected: str) -> tuple[float, float, float]:
    """Precision, recall and F1 of the words, as WCXB defines them."""
    ours, theirs = Counter(words(found)), Counter(words(expected))
    if not ours or not theirs:
        return (float(ours == theirs),) * 3
    shared = (ours & theirs).total()
    return shared / ours.total(), shared / theirs.total(), 2 * shared / (ours.total() + theirs.total())
