// Images are not loaded, and Chromium then fires no event. One that a script listens to is said to have loaded:
// an error would have the script put a placeholder in its place.

const soon = window.setTimeout.bind(window);  // the one that is followed, so the page is not taken before
const LOADED = {complete: true, naturalWidth: 1, naturalHeight: 1};
const listenedTo = new WeakSet(), announced = new WeakMap();
const sources = new MutationObserver(changes => changes.forEach(change => announce(change.target)));

function announce(image) {
  if (announced.get(image) || !(image.getAttribute("src") || image.getAttribute("srcset"))) return;
  announced.set(image, true);
  soon(() => {
    announced.delete(image);
    for (const [name, value] of Object.entries(LOADED)) Object.defineProperty(image, name, {value, configurable: true});
    image.dispatchEvent(new Event("load"));
  });
}

function listenTo(image) {
  if (!(image instanceof HTMLImageElement) || listenedTo.has(image)) return;
  listenedTo.add(image);
  sources.observe(image, {attributeFilter: ["src", "srcset"]});
  announce(image);
}

const {set: setOnload, ...onload} = Object.getOwnPropertyDescriptor(HTMLElement.prototype, "onload");
Object.defineProperties(HTMLImageElement.prototype, {
  onload: {...onload, set(handler) { setOnload.call(this, handler), listenTo(this) }},
  addEventListener: {configurable: true, writable: true, value(type, ...rest) {
    EventTarget.prototype.addEventListener.call(this, type, ...rest);
    if (type === "load") listenTo(this);
  }},
});
wrap(HTMLImageElement.prototype, "decode", () => new Promise(done => soon(done)));
