"""A Scrapy spider's attributes across a resume: whole numbers go on, and any other change spoils the crawl.

Many a spider counts its pages in an attribute. Begun anew, it would ask for a page that it has had, and end.
"""

from typing import Any

from bombyx.engine.remote.copies import Watch
from bombyx.spiders.context import current_counters
from bombyx.spiders.spider import Spider

_WHOLE = (int, bool)
_UNKEPT = "_unkept "


def _whole_numbers(spider: Any) -> dict[str, tuple[Any, str]]:
    """By a label, the owner and name of each. One of a class may be changed there or through `self`."""
    owners = [
        *(kind for kind in type(spider).__mro__[-2::-1] if not kind.__module__.startswith("scrapy.")),
        spider,
    ]
    names = {name for owner in owners for name, value in vars(owner).items() if type(value) in _WHOLE}
    return {
        f"{getattr(owner, '__qualname__', 'self')}.{name}": (owner, name)
        for owner in owners
        for name in names
        if not name.startswith("__") and type(getattr(owner, name, None)) in _WHOLE
    }


class Attributes:
    """Owns the last known value of each whole number. Make it in `open`, where the counters are the job's.

    A change is counted with the page that made it, so the job has the value that goes with its queue.
    """

    def __init__(self, adapter: Spider, spider: Any, kept_elsewhere: set[str]) -> None:
        self._count, self._counters = adapter.count, current_counters.get({})
        self._places = _whole_numbers(spider)
        self._known: dict[str, int] = {}
        for label, (owner, name) in self._places.items():
            value = getattr(owner, name)
            if change := self._counters.get(f"_change {label}"):
                setattr(owner, name, value := type(value)(self._counters[f"_start {label}"] + change))
            else:
                self._counters[f"_start {label}"] = int(value)
            self._known[label] = value
        self._others: Watch | None = Watch(
            adapter, kept_elsewhere | {name for _, name in self._places.values()}
        )

    def note_changes(self, *, keep: bool, last_look: bool = False) -> bool:
        """Call after the spider's code has run. Returns whether it has changed a whole number.

        Start requests are read anew, so their changes are not kept.
        """
        has_changed = False
        for label, (owner, name) in self._places.items():
            if type(value := vars(owner).get(name, self._known[label])) not in _WHOLE:
                self._counters[_UNKEPT + name] = 1
            elif value != self._known[label]:
                if keep:
                    self._count(f"_change {label}", value - self._known[label])
                self._known[label], has_changed = value, True
        if self._others and (other := self._others.changed(last_look=last_look)):
            self._counters[_UNKEPT + other], self._others = 1, None
        return has_changed

    def unkept(self) -> str | None:
        """Call at the end of a run. The name of an attribute whose changes a resume would lose, or has lost."""
        self.note_changes(keep=False, last_look=True)
        return next((key.removeprefix(_UNKEPT) for key in self._counters if key.startswith(_UNKEPT)), None)
