// What the crawl calls in each frame.

const DISABLED = ':disabled, [disabled]:not([disabled="false"]), [aria-disabled="true"], .disabled, li.disabled > *';

function offered(selector) {
  return matches(selector).find(element => element.checkVisibility({visibilityProperty: true})
    && !element.matches(DISABLED) && !element.closest('button:disabled, [aria-disabled="true"]'));
}

Object.defineProperty(window, Symbol.for("bombyx"), {value: Object.freeze({
  mark, ignoreTheRest, digest, beginRound, scrollOn, hasGrown,

  async look(horizon, wanted, clickable) {
    const pending = await rest(horizon);
    return {
      pending, stirred, restless: isRestless(horizon), ...size(),
      found: Boolean(wanted && matches(wanted).length), offered: Boolean(clickable && offered(clickable)),
    };
  },

  has: selector => matches(selector).length > 0,
  offers: selector => Boolean(offered(selector)),

  click(selector) {
    let element = offered(selector);
    // A pointer would land on the control inside a wrapper, such as the link in a list item.
    const CONTROLS = "a, button, input, [role=button]";
    if (element && !element.matches(CONTROLS)) {
      const inner = (element.shadowRoot ?? element).querySelectorAll(CONTROLS);
      if (inner.length === 1) element = inner[0];
    }
    const {x, y, width, height} = element?.getBoundingClientRect() ?? {};
    const how = {bubbles: true, cancelable: true, composed: true, view: window, detail: 1, isPrimary: true,
                 pointerType: "mouse", clientX: x + width / 2, clientY: y + height / 2};
    for (const type of ["pointerdown", "mousedown", "pointerup", "mouseup", "click"]) {
      element?.dispatchEvent(new PointerEvent(type, how));
    }
  },

  read() {
    const {extra, lost} = removedRows();
    courses.clear();
    rowsSeen.clear();
    const isEmpty = location.protocol === "chrome-error:" || !(document.body?.firstElementChild || document.body?.textContent.trim());
    return {url: location.href, type: document.contentType, html: html(extra), isEmpty, restored: extra.size > 0, removed: lost};
  },

  // Each message is a task of its own, as a page that awaits one before it listens for the next expects.
  hear: (number, news) => Promise.all(news.map(each => postTask(() => void sockets.get(number)?.(...each)))),
  forget: () => void (window !== top && sessionStorage.clear()),
})});
