"""What a page's scripts are told of their browser, which must agree with what its site is told."""

import re

from bombyx.browser.protocol import Event
from bombyx.config import RunConfig
from bombyx.http.request import Request
from bombyx.net import impersonation
from bombyx.net.http import USER_AGENT, given_agent

_PLATFORMS = {
    "Windows": "Win32",
    "iPhone": "iPhone",
    "iPad": "iPad",
    "Macintosh": "MacIntel",
    "Android": "Linux armv81",
}


class Agent:
    """Owns the User-Agent and client hints that the crawl's settings make."""

    def __init__(self, config: RunConfig) -> None:
        self._given = given_agent(config)
        self._impersonate = config.impersonate
        self._profile: dict[str, str] = {}

    async def usual(self) -> str:
        """The User-Agent of a page that has none of its own."""
        if self._impersonate and not self._profile:
            self._profile = await impersonation.headers_of(self._impersonate)
        return self._given or self._profile.get("user-agent", USER_AGENT)

    async def override(self, page: Request) -> Event:
        """The parameters of Emulation.setUserAgentOverride for this page."""
        agent, profile = page.headers.get("user-agent", await self.usual()), self._profile
        platform = next((name for word, name in _PLATFORMS.items() if word in agent), "")
        override: Event = {"userAgent": agent, "platform": platform}
        if brands := re.findall(r'"([^"]*)";\s*v="([^"]*)"', profile.get("sec-ch-ua", "")):
            override["userAgentMetadata"] = {
                "brands": [{"brand": brand, "version": version} for brand, version in brands],
                "fullVersionList": [
                    {"brand": brand, "version": f"{version}.0.0.0"} for brand, version in brands
                ],
                "platform": profile.get("sec-ch-ua-platform", "").strip('"'),
                "mobile": profile.get("sec-ch-ua-mobile") == "?1",
                **dict.fromkeys(("platformVersion", "architecture", "model"), ""),
            }
        return override
