// Follows the work that a page has begun and not finished, so that it can be taken as soon as there is none.

// A page may replace any of these, or use its name for something else.
const {Blob, Event, JSON, Map, Promise, Set, URL} = window;
const {setTimeout: later, clearTimeout: cancel, requestAnimationFrame: onFrame} = window;
const clock = performance.now.bind(performance);
const postTask = scheduler.postTask.bind(scheduler);
const whenIdle = () => postTask(() => {}, {priority: "background"});
const canRun = !matchMedia("(scripting: none)").matches;

// A timer that is set by a timer's callback, this deep, is taken for a loop that may never end.
const LOOP_DEPTH = 3;
const TICK = 1000;

const work = new Set();
const ignored = new Set();
let begun = new Map();
let events = 0, depth = 0, stirred = true, watchesLayout = false, wake = () => {};

// `name` tells the same work when it comes again. Work that `loops` is not waited for, but makes the page restless.
function begin(what, name, delay = 0, loops = false) {
  const item = {what, name, delay, loops, at: clock()};
  work.add(item);
  if (begun.size < 1000) begun.set(name, begun.has(name));
  events++;
  return item;
}

function end(item) {
  if (work.delete(item)) {
    events++;
    wake();
  }
}

// A proxy keeps the name, length and native look of the function.
function wrap(owner, name, apply) {
  if (typeof owner?.[name] === "function") owner[name] = new Proxy(owner[name], {apply});
}

function followTimers(setters, clearers, what) {
  const timers = new Map();
  const clear = id => (end(timers.get(id)), timers.delete(id));
  for (const setter of setters) wrap(window, setter, (set, self, [callback, ...rest]) => {
    if (typeof callback !== "function") {
      const code = String(callback);
      if (what !== "a timer") return set(callback, ...rest);
      callback = () => (0, eval)(code);
    }
    const delay = what === "a timer" ? Math.max(Number(rest[0]) || 0, 0) : 0;
    const level = depth + 1, repeats = setter === "setInterval";
    const item = begin(what, `${delay} ${Function.prototype.toString.call(callback).slice(0, 200)}`, delay,
                       level >= LOOP_DEPTH && delay <= TICK);
    stirred ||= repeats || level === LOOP_DEPTH;
    const id = set(function (...values) {
      const outer = depth;
      depth = repeats ? LOOP_DEPTH : level;
      try {
        return callback.apply(this, values);
      } finally {
        // What the callback's promises go on to do is still part of it.
        queueMicrotask(() => queueMicrotask(() => depth = outer));
        if (repeats) item.loops = true, wake();
        else clear(id);
      }
    }, ...rest);
    timers.set(id, item);
    return id;
  });
  for (const clearer of clearers) wrap(window, clearer, (original, self, [id]) => (clear(Number(id)), original(id)));
}

followTimers(["setTimeout", "setInterval"], ["clearTimeout", "clearInterval"], "a timer");
followTimers(["requestAnimationFrame"], ["cancelAnimationFrame"], "an animation frame");
followTimers(["requestIdleCallback"], ["cancelIdleCallback"], "an idle callback");

function followPromises(owner, names, nameOf = name => name) {
  for (const name of names) wrap(owner, name, (original, self, values) => {
    const promise = Reflect.apply(original, self, values), item = begin(`${name}()`, nameOf(name, values[0]));
    return promise.finally(() => end(item));
  });
}

const BODY = ["arrayBuffer", "blob", "bytes", "formData", "json", "text"];
followPromises(window, ["fetch"], (_, target) => String(target?.url ?? target).split("?")[0]);
followPromises(Response.prototype, BODY);
followPromises(Blob.prototype, BODY);
followPromises(ReadableStreamDefaultReader.prototype, ["read"]);
followPromises(Scheduler.prototype, ["postTask"]);
followPromises(WebAssembly, ["compile", "compileStreaming", "instantiate", "instantiateStreaming"]);
followPromises(window.SubtleCrypto?.prototype, ["decrypt", "deriveBits", "deriveKey", "digest", "encrypt", "generateKey", "importKey", "sign", "verify"]);
followPromises(window.CacheStorage?.prototype, ["delete", "has", "keys", "match", "open"]);
followPromises(window.Cache?.prototype, ["add", "addAll", "delete", "keys", "match", "matchAll", "put"]);
followPromises(window.CookieStore?.prototype, ["delete", "get", "getAll", "set"]);
followPromises(window.StorageManager?.prototype, ["estimate", "getDirectory", "persist", "persisted"]);
followPromises(window.ServiceWorkerContainer?.prototype, ["getRegistration", "getRegistrations", "register"]);
followPromises(window.NavigatorUAData?.prototype, ["getHighEntropyValues"]);
followPromises(IDBFactory.prototype, ["databases"]);
followPromises(Permissions.prototype, ["query"]);

// These go on only once the page has been laid out or drawn.
wrap(Document.prototype, "startViewTransition", (...values) => {
  const transition = Reflect.apply(...values), item = begin("a view transition", "a view transition");
  transition.updateCallbackDone.then(() => end(item), () => end(item));
  return transition;
});
const {get: fontsOf} = Object.getOwnPropertyDescriptor(Document.prototype, "fonts");
Object.defineProperty(Document.prototype, "fonts", {get: new Proxy(fontsOf, {
  apply: (...values) => (watchesLayout = true, Reflect.apply(...values)),
})});

function followUntil(owner, names, what, endings) {
  for (const name of names) wrap(owner, name, (original, self, values) => {
    const result = Reflect.apply(original, self, values), item = begin(what, what);
    for (const ending of endings) (result ?? self).addEventListener(ending, () => end(item), {once: true});
    return result;
  });
}

followUntil(IDBFactory.prototype, ["open", "deleteDatabase"], "a database", ["success", "error", "blocked"]);
followUntil(IDBDatabase.prototype, ["transaction"], "a database", ["complete", "abort"]);
followUntil(FileReader.prototype, ["readAsArrayBuffer", "readAsDataURL", "readAsText"], "a file", ["loadend"]);
followUntil(Worker.prototype, ["postMessage"], "a worker's answer", ["message", "error"]);

// A worker may speak at any time.
for (const kind of ["Worker", "SharedWorker"]) if (window[kind]) window[kind] = new Proxy(window[kind], {construct(...values) {
  begin("a worker", "a worker", 0, stirred = true);
  return Reflect.construct(...values);
}});

// Schedulers such as React's go from task to task by messages.
wrap(MessagePort.prototype, "postMessage", (...values) => (events++, Reflect.apply(...values)));
for (const kind of [IntersectionObserver, ResizeObserver]) {
  wrap(kind.prototype, "observe", (...values) => (watchesLayout = true, events++, Reflect.apply(...values)));
}

const within = (milliseconds, start) => new Promise(done => {
  const timer = later(done, milliseconds, false);
  start(() => (cancel(timer), done(true)));
});
const twoFrames = () => within(window === top ? 2000 : 100, done => onFrame(() => onFrame(done)));

function pending(horizon) {
  for (const item of work) {
    // Chromium draws no frames for an iframe that is out of sight.
    const isStalled = item.what === "an animation frame" && window !== top && clock() > item.at + 200;
    if (!item.loops && item.delay <= horizon && !ignored.has(item.name) && !isStalled) return item.what;
  }
  // A script may be waiting for the end of a short animation, which it hears of with the next frame.
  const isEnding = each => each.playState === "running" && each.effect?.getComputedTiming().endTime - each.currentTime <= TICK;
  if (ignored.has("an animation") || !document.getAnimations().some(isEnding)) return "";
  watchesLayout = true;
  return "an animation";
}

// What the page still waits for, or "" once its task queue has run dry. This returns soon either way.
async function rest(horizon) {
  if (!canRun) return "";
  const deadline = clock() + 100;
  for (let calm = 0; calm < 2;) {
    const before = events;
    if (watchesLayout && !calm) await twoFrames();
    if (!await within(500, done => whenIdle().then(done))) return "its own scripts";
    const what = document.readyState === "complete" ? pending(horizon) : "its load event";
    // A page that loops is never calm for long. It is watched for changes instead.
    calm = what ? 0 : before === events ? calm + 1 : isRestless(horizon) ? 2 : 0;
    if (calm < 2 && clock() > deadline && (what || !calm)) return what || "its own scripts";
    if (what) await within(deadline - clock(), done => wake = done);
  }
  return "";
}

function isRestless(horizon) {
  return ignored.size > 0 || [...work].some(item => item.loops && item.delay <= horizon);
}

function mark() {
  stirred = false;
  begun = new Map();
}

function ignoreTheRest() {
  ignored.add("an animation");
  for (const item of work) if (item.delay <= 3 * TICK) ignored.add(item.name);
  for (const [name, cameAgain] of begun) if (cameAgain && /^\d+ |\//.test(name)) ignored.add(name);
}
