"""HTTP headers."""

from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from functools import lru_cache

from bombyx.base.secrets import is_secret

HeaderFields = Mapping[str, str] | Iterable[tuple[str, str]]


def _text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


@lru_cache(maxsize=64)
def http_date(text: str) -> float | None:
    """The moment as a timestamp, or None if this is no date."""
    from email.utils import mktime_tz, parsedate_tz

    try:
        parsed = parsedate_tz(text)
        return None if parsed is None else mktime_tz((*parsed[:9], parsed[9] or 0))
    except (ValueError, OverflowError):
        return None


class Headers(MutableMapping[str, str]):
    """HTTP headers: a mapping that ignores the case of names, and keeps repeated headers.

    `headers[name]` joins a repeated header's values with commas, and `get_all` lists them. Assigning
    replaces them all. `pairs` is the list of every (name, value), in order. `repr` masks credentials.

    Args:
        fields: A mapping, or (name, value) pairs. A value of None is left out.
    """

    __slots__ = ("pairs",)

    def __init__(self, fields: HeaderFields | None = None) -> None:
        self.pairs: list[tuple[str, str]] = []
        if fields:
            if isinstance(fields, Headers):
                fields = fields.pairs
            pairs = fields.items() if isinstance(fields, Mapping) else fields
            self.pairs = [(_text(name), _text(value)) for name, value in pairs if value is not None]

    def get_all(self, name: str) -> list[str]:
        """Every value of the header `name`, in order. The list is empty if there is none."""
        name = name.lower()
        return [value for key, value in self.pairs if key.lower() == name]

    def lowered(self) -> dict[str, str]:
        """A plain dict, with the names in lower case and repeated values joined by commas."""
        joined: dict[str, str] = {}
        for name, value in self.pairs:
            key = name.lower()
            joined[key] = f"{joined[key]}, {value}" if key in joined else value
        return joined

    def add(self, name: str, value: str) -> None:
        """Add `value` under `name`, and keep the values that `name` already has."""
        self.pairs.append((_text(name), _text(value)))

    def _present(self, names: Iterable[str]) -> Iterable[str]:
        """Those of the names that it has."""
        return filter(self.get_all, names)

    def __getitem__(self, name: str) -> str:
        if values := self.get_all(name):
            return ", ".join(values)
        raise KeyError(name)

    def __setitem__(self, name: str, value: str) -> None:
        self.pop(name, None)
        self.add(name, value)

    def __delitem__(self, name: str) -> None:
        if name not in self:
            raise KeyError(name)
        self.pairs = [pair for pair in self.pairs if pair[0].lower() != name.lower()]

    def __iter__(self) -> Iterator[str]:
        return iter({name.lower(): name for name, _ in self.pairs}.values())

    def __len__(self) -> int:
        return len({name.lower() for name, _ in self.pairs})

    def __repr__(self) -> str:
        return f"Headers({[(name, '***' if is_secret(name) else value) for name, value in self.pairs]})"
