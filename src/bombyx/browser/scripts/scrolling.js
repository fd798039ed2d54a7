// Scrolls as a reader does, a screen at a time, through the page and through each box that scrolls by itself.

const courses = new Map();
const rowsSeen = new Map();
let elementsBefore = 0;

const pageBox = () => document.scrollingElement ?? document.documentElement;
const viewHeight = box => box === pageBox() ? innerHeight : Math.min(box.clientHeight, innerHeight);
const bottomOf = box => Math.max(box.scrollHeight - (box === pageBox() ? innerHeight : box.clientHeight), 0);
const scrolls = element => element !== pageBox() && element.scrollHeight > element.clientHeight + 1
  && element.clientHeight > 0 && /auto|scroll/.test(getComputedStyle(element).overflowY);
// A scroll bar that a page draws itself is a box with nothing in it.
const hasContent = box => box.shadowRoot || box.querySelector(":scope > * *, img, slot") || box.textContent.trim();

// A course is one box's way down in this round. Its position is kept here, because Chromium moves a box
// along when rows appear above what is in view, which would carry it past the trigger of the next rows.
function courseOf(box) {
  if (!courses.has(box)) courses.set(box, {at: 0, resume: Infinity, isNew: box.scrollTop > 0, isDone: false, goal: bottomOf(box), height: box.scrollHeight});
  return courses.get(box);
}

function beginRound() {
  elementsBefore = size().elements;
  for (const [box, course] of courses) {
    if (!box.isConnected) courses.delete(box);
    noteGrowth(box, course);
    Object.assign(course, {at: Math.min(course.resume, course.at), resume: Infinity, isDone: false, goal: bottomOf(box), isNew: true});
  }
}

// The next round begins a screen above where the box last grew, so that its trigger comes into view afresh.
function noteGrowth(box, course) {
  if (box.scrollHeight > course.height) course.resume = Math.max(course.at - viewHeight(box), 0);
  course.height = box.scrollHeight;
}

function hasGrown() {
  return size().elements > elementsBefore || [...courses].some(([box, course]) => box.isConnected && bottomOf(box) > course.goal + 1);
}

// Moves one box on by one step: an inner one that the page has reached, else the page. False when all are down.
async function scrollOn() {
  if (!canRun || !pageBox()) return false;
  await sweepColumns();
  const boxes = roots().flatMap(root => [...root.querySelectorAll("*")].filter(scrolls)).filter(hasContent).reverse();
  const waiting = [...boxes, pageBox()].filter(box => !courseOf(box).isDone);
  const box = waiting.find(each => each.getBoundingClientRect().top < innerHeight / 2) ?? waiting[0];
  // A box may have been moved along with another.
  for (const [each, course] of courses) {
    if (!box || each === box || each.scrollTop !== course.notedAt) noteRows(each);
    course.notedAt = each.scrollTop;
  }
  if (!box) return false;
  const course = courseOf(box), from = box.scrollTop;
  noteGrowth(box, course);
  if (box !== pageBox()) box.scrollIntoView({block: "nearest", behavior: "instant"});
  if (!course.isNew) course.at = Math.min(course.at + viewHeight(box) * 0.8, course.goal);
  course.isDone = course.at >= course.goal;
  course.isNew = false;
  mark();
  box.scrollTo({top: course.at, behavior: "instant"});
  if (box.scrollTop === from) (box === pageBox() ? document : box).dispatchEvent(new Event("scroll", {bubbles: box === pageBox()}));
  await twoFrames();
  return true;
}

// Some lists keep only the rows in view. So each row is copied as it passes, with its place in the box.
function placeOf(element, box) {
  const {top, left, height} = element.getBoundingClientRect();
  return {top: top + box.scrollTop - (box === pageBox() ? 0 : box.getBoundingClientRect().top), left, height};
}

const textOf = element => (element.shadowRoot ? flatCopy(element) : element).textContent.trim();

function noteRows(box, parent = box) {
  const view = viewHeight(box), from = box.scrollTop, to = from + (box === pageBox() ? innerHeight : box.clientHeight);
  for (const node of shownChildren(parent)) {
    if (!(node instanceof HTMLElement) || scrolls(node)) continue;
    const place = placeOf(node, box);
    if (place.height === 0 ? node.childElementCount || node.shadowRoot : Math.max(place.height, node.scrollHeight) >= view * 0.9) {
      noteRows(box, node);
    } else if (place.height && place.top < to && place.top + place.height > from && textOf(node)) {
      if (!rowsSeen.has(parent)) rowsSeen.set(parent, {box, rows: []});
      const {rows} = rowsSeen.get(parent), text = textOf(node);
      const known = rows.findLast(row => (row.node === node && row.text === text)
        || (Math.abs(row.top - place.top) < place.height / 2 && Math.abs(row.left - place.left) < 2));
      if (known?.node !== node || known.text !== text) Object.assign(known ?? rows[rows.push({}) - 1], {node, text, copy: flatCopy(node)});
      Object.assign(known ?? rows.at(-1), place);
    }
  }
}

// The rows to put back, by parent: those whose place now lies empty, above the rows that their list still has.
// A row that has gone in any other way cannot be told from one that was replaced, so it is only counted.
function removedRows() {
  const extra = new Map(), lost = new Set();
  for (const [parent, {box, rows}] of rowsSeen) {
    const gone = rows.filter(row => !row.node.isConnected || textOf(row.node) !== row.text);
    if (!gone.length) continue;
    const tops = shownChildren(parent).filter(node => node instanceof HTMLElement && node.offsetHeight && textOf(node))
      .map(node => placeOf(node, box).top);
    const isList = parent.isConnected && (tops.length || parent.offsetHeight >= viewHeight(box));
    const edge = tops.reduce((least, top) => Math.min(least, top), Infinity);
    const above = isList ? gone.filter(row => row.top + row.height / 2 < edge) : [];
    if (above.length >= 3) extra.set(parent, above.sort((a, b) => a.top - b.top || a.left - b.left).map(row => row.copy));
    else for (const row of gone) lost.add(row.text);
  }
  if (lost.size) for (const each of flatCopy(document.documentElement).querySelectorAll("*")) lost.delete(textOf(each));
  return {extra, lost: lost.size >= 3};
}
