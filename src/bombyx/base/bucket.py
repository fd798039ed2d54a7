"""A folder in object storage: S3 and its kin, Google Cloud Storage, or Azure. Only this module imports obstore."""

import errno
import importlib.util
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from http import HTTPStatus
from pathlib import Path
from typing import Any

from bombyx.base.errors import ConfigError
from bombyx.base.secrets import is_secret

SCHEMES = ("s3", "gs", "az")

_PROBE = ".bombyx-check"
_PART_BYTES = 8 * 2**20
_MOST_PARTS = 10_000
_PARTS_AT_ONCE = 4
_PATIENT = {"timeout": timedelta(minutes=10)}, {"max_retries": 8}
_QUICK = {"timeout": timedelta(seconds=15)}, {"max_retries": 3}
"""The options for the client and for its retries. Someone is waiting for a check, and Ctrl-C cannot cut it short."""


def is_url(place: object) -> bool:
    """Whether it names something in object storage, and not a path."""
    return isinstance(place, str) and place.startswith(tuple(f"{scheme}://" for scheme in SCHEMES))


def check_url(url: str) -> None:
    """Raise ConfigError if the URL cannot be used, whatever the store would say."""
    scheme, _, place = url.partition("://")
    if "?" in place or re.match(r"[^/]*[:@]", place):  # the message must not repeat it
        raise ConfigError(
            f"the {scheme}:// URL has more than a bucket and a path. Give credentials and the endpoint in "
            "the environment, where no job or log will keep them."
        )
    if not re.match(r"[\w.{}-]+(/|$)", place, re.A):
        raise ConfigError(f"{url} names no bucket. Write {scheme}://BUCKET/PATH.")
    if not all(map(importlib.util.find_spec, ("obstore", "botocore"))):
        raise ConfigError(f"{scheme}:// needs obstore. Install Bombyx with its 'cloud' extra.")


def _s3(bucket: str) -> dict[str, Any]:
    """obstore reads no profile, so botocore finds the credentials, as it does for the `aws` command."""
    import botocore.session

    session = botocore.session.get_session()
    if (credentials := session.get_credentials()) is None:
        raise ValueError("there are no credentials. Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and its secret")

    def current() -> dict[str, Any]:
        keys = credentials.get_frozen_credentials()
        named = {"access_key_id": keys.access_key, "secret_access_key": keys.secret_key, "token": keys.token}
        return named | {"expires_at": datetime.now(UTC) + timedelta(minutes=10)}

    endpoints = map(os.environ.get, ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"))
    return {
        "bucket": bucket,
        "credential_provider": current,
        "region": os.environ.get("AWS_REGION") or session.get_config_variable("region"),
        "endpoint": next(filter(None, endpoints), session.get_scoped_config().get("endpoint_url")),
    }


def _azure(container: str) -> dict[str, Any]:
    """obstore reads no connection string, which is what the portal hands out."""
    pairs = (part.partition("=") for part in os.environ.get("AZURE_STORAGE_CONNECTION_STRING", "").split(";"))
    given = {name.strip().lower(): value.strip() for name, _, value in pairs}
    endpoint, account = given.get("blobendpoint"), given.get("accountname")
    if account and not endpoint:
        endpoint = f"https://{account}.blob.{given.get('endpointsuffix', 'core.windows.net')}"
    elif endpoint and not account:
        account = endpoint.partition("://")[2].partition(".")[0]
    return {
        "container_name": container,
        "endpoint": endpoint and endpoint.rstrip("/"),
        "account_name": account or os.environ.get("AZURE_STORAGE_ACCOUNT"),
        "account_key": given.get("accountkey") or os.environ.get("AZURE_STORAGE_KEY"),
        "sas_key": given.get("sharedaccesssignature"),
    }


def _cause(error: Exception) -> str:
    """Why a call failed. The library's own message quotes the answer, which may repeat a token or a signature."""
    said = str(error).partition("\n\nDebug source")[0]
    if status := re.search(r"status code: ([345]\d\d)", said):
        code = re.search(r"<Code>(\w+)</Code>", said)
        phrase = next((each.phrase for each in HTTPStatus if each == int(status[1])), "")
        return f"the store answered {status[1]} {code[1] if code else phrase}"
    if "redirect without LOCATION" in said:
        return "the bucket is in another region. Set AWS_REGION"
    if asked := re.search(r"Error performing \w+ \w+://(?:[^/@\s]*@)?([^/\s]+)", said):
        why = re.search(r"(?i)connection (refused|reset)|timed? ?out|dns error|certificate", str(error))
        return f"no answer from {asked[1]}" + (f" ({why[0].lower()})" if why else "")
    for name, value in os.environ.items():
        if len(value) > 7 and (is_secret(name) or "private_key" in value):
            said = said.replace(value, "***")
    return re.sub(r"\?\S+|<.*", "", said.partition("\n")[0])[:300].rstrip(". ")


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # obstore and botocore raise many kinds, built-in ones too
        code = errno.ENOENT if isinstance(error, FileNotFoundError) else errno.EIO
        raise OSError(code, _cause(error)) from None


class Bucket:
    """The objects directly under the URL of a folder. Each method blocks, retries, and raises only OSError.

    Nothing is looked up or sent until one is called.
    """

    def __init__(self, url: str) -> None:
        check_url(url)
        self._scheme, _, place = url.partition("://")
        self._name, _, prefix = place.partition("/")
        self._prefix = prefix and f"{prefix.removesuffix('/')}/"
        self._opened: Any = None

    def url(self, name: str = "") -> str:
        """That of an object, or of the folder."""
        return f"{self._scheme}://{self._name}/{self._prefix}{name}"

    def _open(self, client: dict[str, Any], retries: Any) -> Any:
        from obstore import store

        kinds: dict[str, Any] = {
            "s3": (store.S3Store, _s3),
            "gs": (store.GCSStore, lambda name: {"bucket": name}),
            "az": (store.AzureStore, _azure),
        }
        kind, settings = kinds[self._scheme]
        given = {name: value for name, value in settings(self._name).items() if value}
        # Plain HTTP is used only if the user's own endpoint says so.
        return kind(**given, client_options={**client, "allow_http": True}, retry_config=retries)

    @property
    def _store(self) -> Any:
        self._opened = self._opened or self._open(*_PATIENT)
        return self._opened

    def check(self, *, also: tuple[str, ...] = ()) -> None:
        """Write an empty object and remove it. Besides writing, only the rights in `also` are needed."""
        with _plain_errors():
            store, key = self._open(*_QUICK), self._prefix + _PROBE
            store.put(key, b"")
            with suppress(FileNotFoundError):  # another crawl's check has removed it
                if "read" in also:
                    next(iter(store.list(self._prefix or None, chunk_size=1)), None)
                    store.head(key)
                with suppress(*(() if "remove" in also else (Exception,))):
                    store.delete(key)

    def names(self) -> Iterator[str]:
        """Those of all its objects."""
        with _plain_errors():
            for chunk in self._store.list(self._prefix or None, chunk_size=1000):
                names = (each["path"].removeprefix(self._prefix) for each in chunk)
                yield from (name for name in names if "/" not in name)

    def read(self, name: str) -> bytes | None:
        """An object's bytes, if it is there."""
        with suppress(FileNotFoundError), _plain_errors():
            return bytes(self._store.get(self._prefix + name).bytes())
        return None

    def notes(self, name: str) -> dict[str, str] | None:
        """An object's metadata, if it is there."""
        with suppress(FileNotFoundError), _plain_errors():
            return dict(self._store.get(self._prefix + name, options={"head": True}).attributes)
        return None

    def put(self, name: str, content: bytes | Path, **notes: str) -> None:
        """Write an object, which appears whole or not at all. A file is read a few parts at a time."""
        size = content.stat().st_size if isinstance(content, Path) else len(content)
        part = max(_PART_BYTES, size // _MOST_PARTS + 1)
        options = {"attributes": notes, "chunk_size": part, "max_concurrency": _PARTS_AT_ONCE}
        with _plain_errors():
            for tries_left in (2, 1, 0):
                try:
                    self._store.put(self._prefix + name, content, **options)
                    return
                except Exception as error:  # obstore repeats no request whose answer was cut off
                    if not tries_left or re.search(r"status code|after \d+ retries", str(error)):
                        raise

    def copy(self, name: str, to: str) -> None:
        """Copy an object within the store."""
        with _plain_errors():
            self._store.copy(self._prefix + name, self._prefix + to)

    def remove(self, name: str) -> None:
        """Delete an object, if it is there."""
        with suppress(FileNotFoundError), _plain_errors():
            self._store.delete(self._prefix + name)
