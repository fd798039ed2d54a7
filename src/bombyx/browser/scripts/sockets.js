// A WebSocket that the crawl carries. Chromium's own would find no network.

const callOut = window.__bombyx;
delete window.__bombyx;
const sockets = new Map();
let socketCount = 0;

const toBase64 = bytes => btoa(Array.from(bytes, byte => String.fromCharCode(byte)).join(""));
const STATES = {CONNECTING: 0, OPEN: 1, CLOSING: 2, CLOSED: 3};

window.WebSocket = class WebSocket extends EventTarget {
  #number = ++socketCount;
  #url;
  #state = STATES.CONNECTING;
  #protocol = "";
  #awaited;
  #alive = begin("a WebSocket", "an open WebSocket", 0, true);
  #sent = Promise.resolve();
  binaryType = "blob";

  constructor(address, protocols = []) {
    super();
    const url = URL.canParse(address, document.baseURI) && new URL(address, document.baseURI);
    if (!url || !/^(ws|http)s?:$/.test(url.protocol) || url.hash) {
      end(this.#alive);
      throw new DOMException(`The URL '${address}' is invalid.`, "SyntaxError");
    }
    this.#url = url.href.replace(/^http/, "ws");
    sockets.set(this.#number, (...news) => this.#hear(...news));
    this.#await();
    this.#tell("open", this.#url, typeof protocols === "string" ? [protocols] : [...protocols]);
  }

  get url() { return this.#url; }
  get readyState() { return this.#state; }
  get protocol() { return this.#protocol; }
  get extensions() { return ""; }
  get bufferedAmount() { return 0; }

  send(data) {
    if (this.#state === STATES.CONNECTING) throw new DOMException("Still in CONNECTING state.", "InvalidStateError");
    if (this.#state !== STATES.OPEN) return;
    this.#await();
    if (data instanceof Blob || data instanceof ArrayBuffer || ArrayBuffer.isView(data)) {
      this.#tell("binary", new Blob([data]).arrayBuffer().then(buffer => toBase64(new Uint8Array(buffer))));
    } else {
      this.#tell("text", String(data));
    }
  }

  close(code = 1000, reason = "") {
    if (this.#state >= STATES.CLOSING) return;
    this.#state = STATES.CLOSING;
    this.#tell("close", code, String(reason));
    setTimeout(() => this.#hear("close", code, reason));
  }

  // A socket that has just been opened or spoken to is taken to owe the page a message.
  #await() {
    end(this.#awaited);
    this.#awaited = begin(`a message from ${this.#url.split("?")[0]}`, this.#url);
    stirred = true;
  }

  #tell(...message) {
    this.#sent = this.#sent.then(async () => callOut(JSON.stringify([this.#number, ...await Promise.all(message)])));
  }

  #hear(kind, value, reason) {
    if (kind === "close") {
      this.#state = STATES.CLOSED;
      sockets.delete(this.#number);
      end(this.#awaited);
      end(this.#alive);
      if (value === 1006) this.dispatchEvent(new Event("error"));
      this.dispatchEvent(new CloseEvent("close", {code: value, reason, wasClean: value !== 1006}));
    } else if (kind === "open" && this.#state === STATES.CONNECTING) {
      this.#state = STATES.OPEN;
      this.#protocol = value;
      this.dispatchEvent(new Event("open"));
    } else if (this.#state === STATES.OPEN) {
      end(this.#awaited);
      const bytes = kind === "binary" && Uint8Array.from(atob(value), character => character.charCodeAt(0));
      const data = !bytes ? value : this.binaryType === "blob" ? new Blob([bytes]) : bytes.buffer;
      this.dispatchEvent(new MessageEvent("message", {data, origin: new URL(this.#url).origin}));
    }
  }
};

for (const owner of [WebSocket, WebSocket.prototype]) Object.assign(owner, STATES);
for (const type of ["open", "message", "error", "close"]) {
  const handlers = new WeakMap();
  Object.defineProperty(WebSocket.prototype, `on${type}`, {
    configurable: true,
    enumerable: true,
    get() { return handlers.get(this) ?? null; },
    set(handler) {
      if (!handlers.has(this)) this.addEventListener(type, event => handlers.get(this)?.call(this, event));
      handlers.set(this, handler);
    },
  });
}
