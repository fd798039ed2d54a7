// What the crawl calls in each frame.

const DISABLED = ':disabled, [disabled]:not([disabled="false"]), [aria-disabled="true"], .disabled, li.disabled > *';

function offered(selector) {
  return matches(selector).find(element => element.checkVisibility({visibilityProperty: true})
    && !element.matches(DISABLED) && !element.closest('button:disabled, [aria-disabled="true"]'));
}

// A pointer would land on the control inside a wrapper, such as the link in a list item.
function controlOf(selector) {
  const CONTROLS = "a, button, input, [role=button]", element = offered(selector);
  if (!element || element.matches(CONTROLS)) return element;
  const inner = (element.shadowRoot ?? element).querySelectorAll(CONTROLS);
  return inner.length === 1 ? inner[0] : element;
}

function middleOf(element) {
  const {x, y, width, height} = element.getBoundingClientRect();
  return {x: x + width / 2, y: y + height / 2};
}

Object.defineProperty(window, Symbol.for("bombyx"), {value: Object.freeze({
  mark, ignoreTheRest, digest, someTexts, textsAmong, beginRound, scrollOn, hasGrown,

  async look(horizon, wanted, clickable) {
    document.querySelectorAll("img[onload]").forEach(listenTo);
    const pending = await rest(horizon);
    return {
      pending, stirred, restless: isRestless(horizon), ...size(),
      found: Boolean(wanted && matches(wanted).length), offered: Boolean(clickable && offered(clickable)),
    };
  },

  has: selector => matches(selector).length > 0,
  offers: selector => Boolean(offered(selector)),

  click(selector) {
    const element = controlOf(selector);
    if (!element) return;
    const {x, y} = middleOf(element);
    const how = {bubbles: true, cancelable: true, composed: true, view: window, detail: 1, isPrimary: true,
                 pointerType: "mouse", clientX: x, clientY: y};
    for (const type of ["pointerdown", "mousedown", "pointerup", "mouseup", "click"]) {
      element.dispatchEvent(new PointerEvent(type, how));
    }
  },

  // Where the real mouse must click, or nothing if it would hit something that covers the control.
  async aim(selector) {
    const element = controlOf(selector);
    if (!element) return;
    element.scrollIntoView({block: "center", inline: "center", behavior: "instant"});
    if (canRun) await twoFrames();
    const {x, y} = middleOf(element);
    if (element.contains(element.getRootNode().elementFromPoint?.(x, y) ?? null)) return {x, y};
  },

  read() {
    const {extra, lost} = removedRows();
    courses.clear();
    rowsSeen.clear();
    const isEmpty = location.protocol === "chrome-error:" || !(document.body?.firstElementChild || document.body?.textContent.trim());
    const read = {url: location.href, type: document.contentType, html: html(extra), isEmpty, restored: extra.size > 0,
                  removed: lost, columns: lostColumns};
    wideRows.clear();
    sweptAs = new WeakMap();
    lostColumns = false;
    return read;
  },

  // Each message is a task of its own, as a page that awaits one before it listens for the next expects.
  hear: (number, news) => Promise.all(news.map(each => postTask(() => void sockets.get(number)?.(...each)))),
  forget: () => void (window !== top && sessionStorage.clear()),
})});
