"""Which Chromium to run, and with which switches."""

import os
import re
import shutil
import sys
from pathlib import Path

from bombyx.base import system
from bombyx.base.errors import StopCrawl

WIDTH, HEIGHT = 1280, 720

_FEATURES_OFF = [
    # Each of these keeps an old page alive, or builds a new frame for every page.
    "BackForwardCache",
    "PaintHolding",
    "RenderDocument",
    # A script that is compiled in the background is work that the page cannot be seen to wait for.
    "ScriptStreaming",
    "IsolateSandboxedIframes",
    "HttpsUpgrades",
    "MediaRouter",
    "OptimizationHints",
    "Translate",
]

SWITCHES = [
    # Whatever is not intercepted finds no network. The rule covers bare addresses too.
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-breakpad",
    # Frames stay in their page's process, as the headless shell has them, so one session sees them all.
    "--disable-site-isolation-trials",
    f"--disable-features={','.join(_FEATURES_OFF)}",
    # An image that is never asked for fires no error, so no script swaps in a placeholder for it.
    "--blink-settings=imagesEnabled=false,lazyLoadEnabled=false",
    "--disable-remote-fonts",
    "--disable-background-timer-throttling",
    "--disable-backgrounding-occluded-windows",
    "--disable-renderer-backgrounding",
    "--disable-ipc-flooding-protection",
    "--disable-dev-shm-usage",
    "--disable-extensions",
    "--disable-gpu",
    "--hide-scrollbars",
    "--mute-audio",
    "--no-first-run",
    "--password-store=basic",
    "--use-mock-keychain",
]


def find() -> str:
    """The program to run. A headless shell is preferred, since it takes a third less time."""
    if named := os.environ.get("BOMBYX_BROWSER"):
        if program := shutil.which(named):
            return program
        raise StopCrawl(f"BOMBYX_BROWSER is {named!r}, which is not a program that can be run")
    candidates = [
        *_playwrights("chromium_headless_shell-*/*/*headless?shell"),
        "chromium-headless-shell",
        "chrome-headless-shell",
        *_playwrights("chromium-*/*/chrome"),
        *_playwrights("chromium-*/*/*.app/Contents/MacOS/*"),
        "chromium",
        "chromium-browser",
        "google-chrome",
        *_playwrights("chromium_headless_shell-*/*/*headless?shell.exe"),
        os.path.expandvars(r"%ProgramFiles%\Google\Chrome\Application\chrome.exe"),
        os.path.expandvars(r"%ProgramFiles(x86)%\Microsoft\Edge\Application\msedge.exe"),
    ]
    if program := next(filter(None, map(shutil.which, candidates)), None):
        return program
    raise StopCrawl("render=True needs Chromium. Install the system's, or run: playwright install chromium")


def _playwrights(pattern: str) -> list[str]:
    """What `playwright install` has fetched, newest first. To ask Playwright would cost half a second."""
    folder = os.environ.get("PLAYWRIGHT_BROWSERS_PATH") or f"{system.cache_folder()}/ms-playwright"
    if folder == "0":  # Playwright's word for "inside the package"
        found = [
            each for root in sys.path for each in Path(root).glob(f"playwright/*/*/.local-browsers/{pattern}")
        ]
    else:
        found = list(Path(folder).expanduser().glob(pattern))
    return sorted(map(str, found), key=lambda path: list(map(int, re.findall(r"\d+", path))), reverse=True)


def why_no_sandbox() -> str | None:
    """Why Chromium must run without its sandbox, or None if it is to have one."""
    if os.environ.get("BOMBYX_BROWSER_SANDBOX") == "0":
        return "BOMBYX_BROWSER_SANDBOX is 0"
    return "it has none for the root user" if system.is_root() else None


def failed_to_start(program: str, output: str) -> StopCrawl:
    """The error for a Chromium that ended at once, given what it printed."""
    if re.search(r"usable sandbox|sandbox helper|sandboxing failed|new namespace", output, re.I):
        return StopCrawl(
            "Chromium cannot make its sandbox, which needs unprivileged user namespaces or its setuid helper "
            "(Debian's chromium-sandbox). To run pages without one, set BOMBYX_BROWSER_SANDBOX=0"
        )
    last = output.strip().rpartition("\n")[2][-300:]
    return StopCrawl(f"{program} did not start: {last or 'it ended without a message'}")
