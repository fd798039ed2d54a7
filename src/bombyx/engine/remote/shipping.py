"""Bringing the user's own modules to a cluster's workers."""

import importlib
import io
import pickle
import site
import sys
import sysconfig
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from bombyx.engine.main_guard import importing_spider
from bombyx.engine.serialization.names import SHIPPED_MAIN
from bombyx.html.usage import is_own_file

Code = dict[str, bytes]
"""Source files, by their path below a folder on `sys.path`."""

_importing = threading.Lock()


def collect(objects: Iterable[object]) -> Code:
    """The imported modules that lie in the same tree as these objects' classes, unless installed."""
    installed = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
    files: dict[str, tuple[Path, Path]] = {}
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if isinstance(module, type(sys)) else None
        if (
            isinstance(file, str)
            and file.endswith(".py")
            and not (file.startswith(installed) or is_own_file(file))
        ):
            path, parts = Path(file).absolute(), (SHIPPED_MAIN if name == "__main__" else name).split(".")
            relative = Path("/".join(parts) + ("/__init__.py" if path.name == "__init__.py" else ".py"))
            if path.is_file() and len(relative.parts) <= len(path.parents):
                files[name] = (path, relative)

    def root(name: str) -> Path:
        path, relative = files[name]
        return path.parents[len(relative.parts) - 1]

    modules = {base.__module__ for thing in objects for base in type(thing).__mro__}
    roots = {root(name) for name in modules & files.keys()}
    return {files[name][1].as_posix(): files[name][0].read_bytes() for name in files if root(name) in roots}


def dumps(value: object, code: Code) -> bytes:
    if f"{SHIPPED_MAIN}.py" in code:
        return pickle.dumps(value)
    import cloudpickle  # a notebook's classes have no file, so they travel by value

    return bytes(cloudpickle.dumps(value))


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(SHIPPED_MAIN if module == "__main__" else module, name)


def loads(data: bytes, code: Code, folder: Path) -> Any:
    """Unpickle with `code` importable from `folder`, in place of what an earlier crawl brought."""
    with _importing:
        for relative, source in code.items():
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            (folder / relative).write_bytes(source)
            name = relative.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
            sys.modules.pop(name, None)
        sys.path.insert(0, str(folder))
        importlib.invalidate_caches()
        with importing_spider():
            return _Unpickler(io.BytesIO(data)).load()
