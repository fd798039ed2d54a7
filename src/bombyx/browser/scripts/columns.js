// Some grids keep only the columns in view. Such a box is swept from side to side, and each row's cells are
// gathered by their places. A row is put together only if its cells fit side by side; otherwise that is told.

const wideRows = new Map();
let sweptAs = new WeakMap(), lostColumns = false;

const cellsOf = row => shownChildren(row).filter(node => node instanceof HTMLElement && node.offsetWidth);
const shownText = row => cellsOf(row).map(textOf).join("\0");

// All the cells of a row that has been swept, unless it has come to show another row since.
function wholeRow(node) {
  const known = wideRows.get(node);
  return known && known.text === shownText(node) ? known.cells : undefined;
}

// The outermost elements whose children stand side by side, by their place from the top. Beside pinned cells, the
// row is the strip that is wider than the box.
function rowsIn(nodes, width, found = new Map(), depth = 0) {
  for (const node of nodes.filter(each => each instanceof HTMLElement)) {
    const cells = cellsOf(node), boxes = cells.map(cell => cell.getBoundingClientRect());
    const isRow = boxes.length > 1 && boxes.every(box => box.top < boxes[0].bottom && box.bottom > boxes[0].top)
      && boxes.some(box => box.left >= boxes[0].right - 2 || box.right <= boxes[0].left + 2)
      && !node.querySelector("tr, [role=row]");
    const inner = isRow ? cells.filter(cell => cell.offsetWidth > width && textOf(cell)) : shownChildren(node);
    if (isRow && !inner.length) found.set(`${depth} ${Math.round(boxes[0].top)}`, node);
    else rowsIn(inner, width, found, depth + 1);
  }
  return found;
}

// A grid may draw its cells over several frames, or only once the scrolling has stopped for a moment.
async function slide(box, left) {
  if (box.scrollLeft === left) return;
  const before = textOf(box);
  box.scrollTo({left, behavior: "instant"});
  for (let tries = 0, last = before; tries < 20; tries++) {
    await twoFrames();
    const text = textOf(box);
    if (text === last && (text !== before || !pending(TICK / 2))) return;
    last = text;
  }
}

// One row's cells in order, or nothing if two claim one place or one is missing. A spacer, which is empty, gives way.
function sideBySide(cells) {
  const clash = (a, b) => a !== b && Math.min(a.right, b.right) - Math.max(a.left, b.left) > 2;
  const isSpacer = cell => !cell.text && cells.some(other => clash(cell, other) && other.right - other.left < cell.right - cell.left);
  const kept = cells.filter(cell => !isSpacer(cell)).sort((a, b) => a.left - b.left);
  const narrowest = Math.min(...kept.filter(cell => cell.text).map(cell => cell.right - cell.left));
  const follows = (cell, last) => !last || (!clash(cell, last) && cell.left - last.right < narrowest - 2);
  return kept.every((cell, place) => follows(cell, kept[place - 1])) ? kept : undefined;
}

// Whether what the box shows goes when it is moved aside, and comes back with it. Most wide boxes keep all they have.
async function dropsColumns(box, grid, aside) {
  const shown = () => new Set([...rowsIn([grid], box.clientWidth).values()].map(shownText));
  const home = box.scrollLeft, before = shown();
  await slide(box, aside);
  const away = [...shown()];
  await slide(box, home);
  return [...shown()].some(text => before.has(text) && !away.includes(text) && !away.some(other => other.includes(text)));
}

async function sweep(box) {
  const grid = box.closest("table, [role=grid], [role=treegrid], [role=table]") ?? box;
  const text = textOf(grid), home = box.scrollLeft, width = box.clientWidth, end = box.scrollWidth - width;
  if (sweptAs.get(box) === text || sweptAs.get(box) === false || rowsIn([grid], box.clientWidth).size < 2) return;
  const sign = getComputedStyle(box).direction === "rtl" ? -1 : 1, gathered = new Map();
  if (!sweptAs.has(box) && !await dropsColumns(box, grid, Math.abs(home) < end / 2 ? sign * end : 0)) return sweptAs.set(box, false);
  for (let at = 0, last = new Map(); at < end + width * 0.8; at += width * 0.8) {
    await slide(box, sign * Math.min(at, end));
    const shown = new Map();
    for (const [key, row] of rowsIn([grid], box.clientWidth)) {
      const cells = gathered.get(key) ?? gathered.set(key, []).get(key);
      for (const node of cellsOf(row)) {
        const place = node.getBoundingClientRect(), text = textOf(node);
        const left = sign * ((sign > 0 ? place.left : place.right) + box.scrollLeft), seen = `${key} ${place.left} ${text}`;
        shown.set(seen, node);
        // A pinned cell stays where it is while the others pass.
        if (last.get(seen) === node || cells.some(cell => Math.abs(cell.left - left) < 2 && cell.text === text)) continue;
        cells.push({left, right: left + place.width, text, copy: flatCopy(node)});
      }
    }
    last = shown;
  }
  await slide(box, home);
  sweptAs.set(box, textOf(grid));
  const rows = rowsIn([grid], box.clientWidth);
  let restored = false;
  for (const [key, cells] of gathered) {
    const row = rows.get(key), whole = row && sideBySide(cells);
    if (!whole) lostColumns ||= cells.some(cell => !sweptAs.get(box).includes(cell.text));
    else if (whole.filter(cell => cell.text).length > cellsOf(row).filter(textOf).length) {
      wideRows.set(row, {text: shownText(row), cells: whole.map(cell => cell.copy)});
      restored = true;
    }
  }
  lostColumns ||= !restored;
}

async function sweepColumns() {
  const slides = each => each.scrollWidth > each.clientWidth + 1 && each.clientWidth > 0
    && (each === pageBox() || /auto|scroll/.test(getComputedStyle(each).overflowX));
  for (const box of roots().flatMap(root => [...root.querySelectorAll("*")].filter(slides))) {
    const {top, bottom} = box.getBoundingClientRect();
    if (box === pageBox() || (top < innerHeight && bottom > 0)) await sweep(box);
  }
}
