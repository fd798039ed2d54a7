"""The formats in which Next.js and Nuxt send a page's data. A reference that leads back to itself is None."""

from __future__ import annotations

import json
import re
from typing import Any

_ROW = re.compile(rb"([0-9a-f]*):(?:[TAOoUSsLlGgMmV]([0-9a-f]+),)?")
_REFERENCE = re.compile(r"\$[L@QW]?([0-9a-f]+)((?::[^:]+)*)")
_ELEMENT_PARTS = {"type": 1, "key": 2, "props": 3}


def nuxt(table: list[Any]) -> Any:
    """`__NUXT_DATA__`, in the format of devalue: one array, whose objects and arrays hold indexes into it."""
    done: dict[int, Any] = {}

    def at(index: int) -> Any:
        if index < 0:  # undefined, NaN and the like
            return None
        if index not in done:
            done[index] = None
            done[index] = built(table[index])
        return done[index]

    def built(entry: Any) -> Any:
        if type(entry) is dict:
            return {key: at(index) for key, index in entry.items()}
        if type(entry) is not list:
            return entry
        match entry:
            case ["Set", *members]:
                return list(map(at, members))
            case ["Map" | "null" as kind, *pairs]:
                keys = pairs[::2] if kind == "null" else (str(at(key)) for key in pairs[::2])
                return dict(zip(keys, map(at, pairs[1::2]), strict=True))
            case ["BigInt", digits]:
                return int(digits)
            case ["Date" | "Object" | "RegExp" | "URL", value, *_]:
                return value
            case ["EmptyRef" | "EmptyShallowRef", index]:
                return None if (text := at(index)) == "_" else json.loads(text.removesuffix("n"))
            case [str(), index]:  # a wrapper, such as Reactive or Ref
                return at(index)
        return list(map(at, entry))

    return at(0)


def next_js(flight: str) -> list[Any]:
    """The props of each component in React's stream of rows, and any row of plain data.

    A row's number and a component's place in the tree change from page to page, so neither is kept.
    """
    return _Flight(flight).found


def _rows(flight: bytes) -> dict[str, Any]:
    rows: dict[str, Any] = {}
    position = 0
    while row := _ROW.match(flight, position):
        if row[2]:  # a long text, which states its length in bytes and has no end of line
            position = row.end() + int(row[2], 16)
            text = flight[row.end() : position].decode(errors="replace")
            rows[row[1].decode()] = "$" * text.startswith("$") + text
        else:
            position = flight.find(b"\n", row.end()) + 1 or len(flight)
            if not (line := flight[row.end() : position])[:1].isupper():  # a letter marks a module or a hint
                rows[row[1].decode()] = json.loads(line) if line.strip() else None
    return rows


def _is_element(value: Any) -> bool:
    return type(value) is list and len(value) >= 4 and value[0] == "$" and type(value[3]) is dict


class _Flight:
    def __init__(self, flight: str) -> None:
        # A chunk may end between the halves of a surrogate pair.
        self._rows = _rows(flight.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode())
        self._done: dict[int, Any] = {}
        self._referred: set[str] = set()
        self.found: list[Any] = []
        values = {name: self._value(row) for name, row in self._rows.items()}
        for name, value in values.items():
            if name not in self._referred and type(value) in (dict, list):
                self.found += [each for each in (value if type(value) is list else [value]) if each]

    def _value(self, raw: Any) -> Any:
        if type(raw) is str:
            return self._special(raw) if raw.startswith("$") else raw
        if type(raw) not in (dict, list):
            return raw
        if id(raw) not in self._done:
            self._done[id(raw)] = None
            if type(raw) is dict:
                self._done[id(raw)] = {key: self._value(member) for key, member in raw.items()}
            elif _is_element(raw):
                self._element(raw[1], raw[3])
            else:
                self._done[id(raw)] = list(map(self._value, raw))
        return self._done[id(raw)]

    def _element(self, kind: Any, raw: dict[str, Any]) -> None:
        props = {key: value for key, value in self._value(raw).items() if key != "children"}
        is_markup = not str(kind).startswith("$") and list not in map(type, props.values())
        if not is_markup and any(props.values()):
            self.found.append(props)

    def _special(self, text: str) -> Any:
        if reference := _REFERENCE.fullmatch(text):
            self._referred.add(reference[1])
            raw = self._rows.get(reference[1])
            for key in reference[2].split(":")[1:]:
                if type(raw) is str:
                    raw = self._special(raw)
                if type(raw) is list:
                    raw = raw[_ELEMENT_PARTS.get(key) or int(key)]
                else:
                    raw = raw.get(key) if type(raw) is dict else None
            return self._value(raw)
        mark, rest = text[1:2], text[2:]
        return {"$": text[1:], "D": rest, "": text}.get(mark, int(rest) if mark == "n" else None)
