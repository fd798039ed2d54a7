"""The requests that follow from a response: its links and its forms."""

import re
from collections.abc import Collection, Mapping
from itertools import groupby
from typing import Any, Unpack
from urllib.parse import unquote

from bombyx import meta_keys
from bombyx.base import urls
from bombyx.base.errors import SelectorError
from bombyx.base.headers import Headers
from bombyx.documents.kinds import suffix_of
from bombyx.html import links, refresh
from bombyx.html.element import Selectable
from bombyx.http import hrefs, link_rules
from bombyx.http.links import PLAIN_FIELDS, Links, hint, leave_out, note_made
from bombyx.http.request import Request, RequestFields

_SAYS_TEMPLATE = re.compile(r"(?<![\w.#-])template(?![\w-])")
_NOTICE_LENGTH = 1000
"""A page with less text than this can hardly say more than "we have moved"."""

_TAKE_IT = "To take such a link, use follow_css or follow."
_GUESSES = {
    "nofollow": "Links marked rel=nofollow were left out, such as {}. follow_links(nofollow=True) takes them.",
    "logout": "Links that seem to log out were left out, such as {}. " + _TAKE_IT,
    "action": "Links that seem to change something were left out, such as {}. " + _TAKE_IT,
    "wiki_tool": "Links to a wiki's old versions and tools were left out, such as {}. " + _TAKE_IT,
    "file": "Links named like files were left out, such as {}. " + _TAKE_IT,
}


class Following:
    """The part of `Response` that makes requests from links."""

    url: str
    request: Request
    headers: Headers
    _own_proxy: str | None
    # Properties of `Response`, which mypy would not let override a plain attribute.
    encoding: Any
    text: Any
    content_type: Any
    looks_like_html: Any
    _resolver: hrefs.Resolver | None = None
    _policies: tuple[str, dict[str, str]] | None = None

    def _base(self) -> str:
        return self.url

    def _referrer_policies(self) -> tuple[str, dict[str, str]]:
        """The page's referrer policy, and by URL that of each link which has another."""
        declared = self.headers.get_all("referrer-policy")
        self._policies = urls.referrer_policy(",".join(declared).split(",")) if declared else "", {}
        return self._policies

    def _note_routes(self, found: list[str]) -> None:
        """Suggest rendering, if one of these links of a page that was not rendered needs a script."""
        if href := next((href for href in found if len(urls.route_of(href)) > 2), None):
            hint(
                "routes",
                f"Links such as {urls.route_of(href)[:80]!r} lead to pages that a script makes, and were taken "
                "for one page. To get each, render them: render=True, or --render.",
            )

    def _resolved(self, href: str) -> str | None:
        return urls.join(self._base(), href, "UTF-8" if href.isascii() else self.encoding)

    def urljoin(self, href: str) -> str:
        """The link `href` made absolute, as a browser would. What is no URL comes back unchanged."""
        return self._resolved(href) or href

    def follow(self, href: str | None, **fields: Unpack[RequestFields]) -> Request:
        """A request for a link of this page.

        It keeps this request's session, rendering and own proxy, and its callback and `cb_kwargs`
        unless another callback is given. It does not keep `meta`.

        Args:
            href: The link, relative or absolute. The engine counts an unusable one, or None, and skips it.
            **fields: Any keyword of `Request`, such as `callback`.
        """
        if href is None:
            return self._linked("", fields)
        if "#" in href or not href.isascii():
            url = urls.usable(self._resolved(href) or "") or hrefs.UNUSABLE
            if ("#/" in href or "#!" in href) and not fields.get("render", self.request.render):
                self._note_routes([href])
            note_made()
        else:
            if self._resolver is None:
                self._resolver = hrefs.Resolver(self._base(), "UTF-8")
                note_made()
            url = self._resolver.one(href)
        if url is hrefs.UNUSABLE:
            note_made(False)  # there was nothing to yield
            return self._linked(self.urljoin(href), fields)
        return self._usable(url, fields)

    follow_url = follow

    def _usable(self, url: str, fields: RequestFields) -> Request:
        """What `_linked` gives for a normalized URL, for a tenth of the cost if the link is an ordinary one."""
        source = self.request
        if source.cb_kwargs or source.render or self._own_proxy or (fields and fields.keys() - PLAIN_FIELDS):
            return self._linked(url, fields)
        request = object.__new__(Request)
        request.__dict__ = {
            "url": url,
            "_normal_url": url,  # it spares the collector a second parse
            "session": source.session,
            "referer": self.url,
            "callback": source.callback,
        }
        if fields:
            vars(request).update(fields, callback=fields.get("callback") or source.callback)
        policy, others = self._policies or self._referrer_policies()
        if policy or others:
            request.referrer_policy = others.get(url.partition("#")[0], policy)
        return request

    def _linked(self, url: str, fields: RequestFields) -> Request:
        source = self.request
        fields.setdefault("session", source.session)
        fields.setdefault("render", source.render)
        if fields.get("callback") is None:
            fields["callback"] = source.callback
            fields.setdefault("cb_kwargs", source.cb_kwargs)
        request = Request(url, **fields)
        policy, others = self._policies or self._referrer_policies()
        request.referer = self.url
        request.referrer_policy = others.get(url.partition("#")[0], policy) if others else policy
        if self._own_proxy:
            request.meta.setdefault(meta_keys.PROXY, self._own_proxy)
        return request


class PageFollowing(Following, Selectable):
    """The part of `HtmlResponse` that finds links and forms in the page."""

    _body: bytes | memoryview
    _base_url: str | None = None

    def _base(self) -> str:
        if self._base_url is None:
            self._base_url = self.url if "json" in self.content_type else self._page.base_url
        return self._base_url

    def _referrer_policies(self) -> tuple[str, dict[str, str]]:
        policy, others = super()._referrer_policies()
        if "json" not in self.content_type:
            document = self._node
            if declared := links.page_policies(document):
                policy = urls.referrer_policy(declared, policy)
            for node in links.with_own_policy(document):
                own = urls.referrer_policy([links.own_policy(node)], policy)
                for href in links.hrefs([node]) if own != policy else ():
                    others[self.urljoin(href).partition("#")[0]] = own
        self._policies = policy, others
        return self._policies

    def _matches(self, selector: str) -> list[Any]:
        """The elements that match; none from inside a template, unless the selector speaks of one."""
        nodes = self._all(selector)
        return (
            nodes
            if "template" in selector and _SAYS_TEMPLATE.search(selector)
            else links.outside_templates(self._node, nodes)
        )

    def _note_no_link(self, selector: str, matches: list[Any], lack: str) -> None:
        if not links.are_disabled(matches):
            hint(
                "no_link",
                f"The matches of {selector!r} have no {lack} on {link_rules.without_tokens(self.url)}, so nothing "
                "was followed from there. For a button, submit its form or request what its script asks for.",
            )

    def _hrefs(self, selector: str | None, nofollow: bool) -> tuple[list[str], list[str]]:
        """The links for `follow_links` to choose from, and apart from them those that `rel=nofollow` bars."""
        document = self._node
        if selector is None and (plain := links.plain_hrefs(document)) is not None:
            if plain:
                super()._referrer_policies()  # nothing in the page adds to the header's
            return plain, []
        matches = [] if selector is None else self._matches(selector)
        nodes = links.below(document) if selector is None else links.in_matches(matches)
        nodes = links.outside_templates(document, nodes)
        nodes, marked = (nodes, []) if nofollow else links.split_nofollow(document, nodes)
        found = links.hrefs(nodes)
        if selector is None and (moved := refresh.of_page(document)) and moved.href:
            found.append(moved.href)
        elif selector is not None and not found and not marked:
            self._note_no_link(selector, matches, "link")
        return found, links.hrefs(marked)

    def _urls(self, found: list[str], fields: RequestFields, site: str | None = None) -> list[str]:
        """What `hrefs.Resolver` makes of these links."""
        is_rendered = bool(fields.get("render", self.request.render))
        if not is_rendered and "#" in (joined := "".join(found)) and ("#/" in joined or "#!" in joined):
            self._note_routes(found)
        targets = hrefs.Resolver(self._base(), self.encoding, site).all(found, is_rendered)
        return self._without_anchors(targets) if is_rendered else targets

    def _without_anchors(self, targets: list[str]) -> list[str]:
        """A route has used up the "#", so docsify and its like link to a heading as "#/page?id=heading".

        Elsewhere that query names a page. So it is dropped only if this page links to a heading of its own thus.
        """
        anchors = {
            each: match for each in targets if (match := re.fullmatch(r"(.*#/[^?]*)\?id=([^&]+)", each))
        }
        here = re.sub(r"\?id=[^#]*$", "", self.url) if "#" in self.url else f"{self.url}#/"
        own = {unquote(match[2]) for match in anchors.values() if match[1] == here}
        if not own or own.isdisjoint(links.heading_ids(self._node)):
            return targets
        hint(
            "heading_routes",
            "Routes that end in ?id= were taken for links to headings, and followed without it. "
            "To keep it, use follow.",
        )
        return [anchors[each][1] if each in anchors else each for each in targets]

    def _links(self, targets: list[str], fields: RequestFields) -> Links:
        template = self._usable("", fields)
        policy, others = self._policies or self._referrer_policies()
        template.referrer_policy = policy
        if not others:
            return Links.of([(template, targets)])
        runs = []
        for own, run in groupby(targets, lambda url: others.get(url.partition("#")[0], policy)):
            runs.append((like := template.replace(), list(run)))
            like.referrer_policy = own
        return Links.of(runs)

    def follow_css(self, selector: str, attr: str = "href", **fields: Unpack[RequestFields]) -> Links:
        """A request for the link in each element that matches. They inherit what `follow` says.

        Args:
            selector: A CSS selector.
            attr: The attribute that holds the link.
            **fields: Any keyword of `Request`, such as `callback`.
        """
        matches = self._matches(selector)
        if not (found := [href for node in matches if (href := node.attr(attr)) is not None]):
            self._note_no_link(selector, matches, f"link in {attr!r}")
            return Links()
        targets, unusable = hrefs.usable(self._urls(found, fields))
        leave_out("unusable_link", unusable)
        return self._links(targets, fields)

    def follow_links(
        self,
        selector: str | None = None,
        *,
        allow: hrefs.Patterns = None,
        deny: hrefs.Patterns = None,
        same_host: bool = True,
        nofollow: bool = False,
        files: Collection[str] = (),
        **fields: Unpack[RequestFields],
    ) -> Links:
        """A request for each page that this one links to, and that is safe to ask for.

        It leaves out links to other hosts and to files, links marked `rel=nofollow` unless they page
        through a list, and links that log out or change something. The report counts each kind.
        `follow_css` leaves none of them out.

        Args:
            selector: A CSS selector for links, or for a region such as "nav" to take the links inside it.
                The default is every link, image map and frame of the page.
            allow: Regular expressions, of which one must be found in the absolute URL.
            deny: Regular expressions, of which none may be found in it.
            same_host: False takes links to other hosts too. A leading "www." never counts.
            nofollow: True takes links marked `rel=nofollow` too.
            files: The suffixes of files to take too, such as `["pdf", "docx"]`.
            **fields: Any keyword of `Request`, such as `callback`. They inherit what `follow` says.
        """
        found, marked = self._hrefs(selector, nofollow)
        if not found and not marked:
            return Links()
        site = link_rules.site_of(self.url) if same_host else "*"
        judged = self._urls(found, fields, site)
        if marked:
            # A page that some other link leads to is not left out, and nor is the rest of this page's list.
            unmarked = set(judged)
            barred = [url for url in self._urls(marked, fields, site) if url not in unmarked]
            judged += [
                url if " " in url or link_rules.is_same_list(url, self.url) else f"nofollow {url}"
                for url in barred
            ]
        targets, others = hrefs.sort_out(judged)
        if files and "file" in others:
            suffixes = {each.lower().lstrip(".") for each in ([files] if isinstance(files, str) else files)}
            targets += [url for url in others["file"] if suffix_of(url) in suffixes]
            others["file"] = [url for url in others["file"] if suffix_of(url) not in suffixes]
        if allow or deny:
            allow, deny = hrefs.compiled(allow), hrefs.compiled(deny)
            wanted = hrefs.matching(targets, allow, deny)
            leave_out("filtered", len(targets) - len(wanted))
            targets = wanted
        for reason, left in others.items():
            leave_out(reason, len(left))
            # A guess is worth a word only where it decided.
            if reason in _GUESSES and (missed := hrefs.matching(left, allow, deny)):
                hint(reason, _GUESSES[reason].format(link_rules.without_tokens(missed[0])[:200]))
        return self._links(targets, fields)

    def refresh_target(self) -> str | None:
        """The URL to which a `<meta http-equiv=refresh>` or Refresh header redirects, or None.

        A refresh is no redirect if it leaves time to read a page that has something to say. Nor is one
        to the page itself, unless the answer sets a cookie, as a check for cookies does.
        """
        if "json" in self.content_type:
            return None
        header = self.headers.get_all("refresh")
        if not (header or refresh.may_be_in(self._body)) or not self.looks_like_html:
            return None
        found = refresh.parse(header[0]) if header else refresh.of_page(self._node)
        if found is None:
            return None
        is_notice = sum(len(self._page.text_of(body)) for body in self._node.select("body")) < _NOTICE_LENGTH
        target = urls.normalize(self.urljoin(found.href) if found.href else self.url)
        if target and urls.respelled(target) == urls.respelled(self.url):
            return target if found.at_once and is_notice and self.headers.get_all("set-cookie") else None
        return target if found.at_once or is_notice else None

    def submit(
        self,
        selector: str = "form",
        values: Mapping[str, Any] | None = None,
        click: str | bool | None = None,
        **fields: Unpack[RequestFields],
    ) -> Request:
        """The request that a browser would send for a form, with `values` filled in.

        Args:
            selector: A CSS selector for the form, or for an element inside or around it.
            values: Fields to replace or add. A list repeats a name, None leaves it out, True or False
                sets a checkbox, and a `Path` or `Upload` fills a file input.
            click: The submit button, by name, value, id, label or CSS selector. The default is the
                first, as for the Enter key; False is none.
            **fields: Any keyword of `Request`, such as `callback`. It inherits what `follow` says.
        """
        from bombyx.html import forms  # most crawls never need it

        match = next((node for node in self._all(selector) if not node.matches("template *")), None)
        form = None if match is None else match.closest("form") or match.select_one("form:not(template *)")
        if form is None:
            raise SelectorError(f"{selector!r} matches no form on this page")
        sent = forms.submission(self._page.document, self.text, form, self.encoding, values or {}, click)
        url = self.urljoin(sent.action) if sent.action else self.url
        if sent.method == "GET":
            request = self._linked(f"{url.partition('#')[0].partition('?')[0]}?{sent.body.decode()}", fields)
        else:
            headers = Headers({"Content-Type": sent.content_type, "Origin": urls.origin_of(self.url)})
            headers.update(Headers(fields.pop("headers", None)))
            request = self._linked(url, {"method": "POST", "data": sent.body, "headers": headers, **fields})
        request.referrer_policy = urls.referrer_policy([links.own_policy(form)], request.referrer_policy)
        return request
