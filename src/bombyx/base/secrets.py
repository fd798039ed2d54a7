"""Telling which headers and URL parameters may hold a secret."""

import re
from functools import lru_cache

_SECRET_NAME = (
    r"auth(?!or(?!i[sz]))|token|secret|pass(?:w|phrase|code)|pwd|credential|cookie|sess(?:ion|id)|signature"
    r"|jwt|bearer|[cx]srf|(?:api|app|access|private|license|subscription)key"
    r"|(?<![a-z])(?:key|sig|sid|pass|pw|otp|appid)(?![a-z])"
)
_WORD_START = r"(?<=[a-z])(?=[A-Z][a-z])"
_USERINFO = re.compile(r"(?<=://)[^/?#\s]*@")
_PARAMETER = re.compile(r"(?<=[?&;#])([\w.\[\]%-]{1,64})=([^&;#?\s\"'<>]*[^&;#?\s\"'<>:,)])")

# What a browser tells any site by itself. Every other header may be someone's way to log in.
_PUBLIC_HEADER = (
    r"accept(-.+)?|content-.+|if-.+|sec-.+|access-control-request-.+|user-agent|referer|origin|range|from|dnt"
    r"|te|cache-control|pragma|priority|connection|upgrade-insecure-requests|x-requested-with"
)


@lru_cache(maxsize=1024)
def is_secret(name: str) -> bool:
    """Whether a header or parameter is named like one that holds a password, key, token or session."""
    return bool(
        re.search(_SECRET_NAME, name.lower())
        or re.search(_SECRET_NAME, re.sub(_WORD_START, "-", name).lower())
    )


@lru_cache(maxsize=1024)
def is_public_header(name: str) -> bool:
    """Whether any site may see this header, whose name is in lower case."""
    return re.fullmatch(_PUBLIC_HEADER, name) is not None


def _masked(parameter: re.Match[str]) -> str:
    return f"{parameter[1]}=***" if is_secret(parameter[1]) else parameter[0]


def redact(text: str) -> str:
    """The text with the password and the secret parameters of every URL in it masked."""
    if "@" in text:
        text = _USERINFO.sub("***@", text)
    return _PARAMETER.sub(_masked, text) if "=" in text else text
