// The graph of tables: which to show, where each goes, and its chart.

const inputsOf = (name) => tables.get(name).inputs.filter((input) => tables.has(input));
const readers = new Map(facts.tables.map((table) => [table.name, []]));
for (const { name } of facts.tables) for (const input of inputsOf(name)) readers.get(input).push(name);
const readersOf = (name) => readers.get(name);

function reach(starts, next) {
  const found = new Set(starts);
  for (const name of found) for (const other of next(name)) found.add(other);
  return found;
}

function aroundTrouble() {
  const troubled = facts.tables.filter((t) => t.health === "failing" || t.health === "warning").map((t) => t.name);
  return new Set(troubled.flatMap((name) => [name, ...inputsOf(name), ...readersOf(name)]));
}

// Each connected part gets a band of rows, the worst part first. Lone tables fill rows at the end.
function place(shown, fitting) {
  const ins = (name) => inputsOf(name).filter((other) => shown.has(other));
  const outs = (name) => readersOf(name).filter((other) => shown.has(other));
  const depths = new Map(), places = new Map(), lone = [];
  const depth = (name) => {
    if (!depths.has(name)) {
      depths.set(name, 0); // Two projects may read each other in a circle.
      depths.set(name, Math.max(-1, ...ins(name).map(depth)) + 1);
    }
    return depths.get(name);
  };
  let top = 0;
  for (const { name } of facts.tables) {
    if (!shown.has(name) || places.has(name)) continue;
    const part = [...reach([name], (each) => [...ins(each), ...outs(each)])];
    if (part.length === 1) {
      lone.push(name);
      continue;
    }
    const columns = [];
    for (const each of part) {
      const x = ins(each).length ? depth(each) : Math.max(0, Math.min(...outs(each).map(depth)) - 1);
      (columns[x] ??= []).push(each);
    }
    const height = Math.max(...columns.filter(Boolean).map((column) => column.length));
    // Sorting a column by its neighbours' mean row, to and fro, undoes most crossings.
    for (const neighbours of [ins, outs, ins, outs, ins]) {
      columns.forEach((column, x) => {
        const pull = new Map(column.map((each) => {
          const rows = neighbours(each).flatMap((other) => places.get(other)?.y ?? []);
          return [each, rows.length ? rows.reduce((a, b) => a + b) / rows.length : places.get(each)?.y ?? 0];
        }));
        column.sort((a, b) => pull.get(a) - pull.get(b));
        column.forEach((each, row) => places.set(each, { x, y: top + ((row + 0.5) * height) / column.length }));
      });
    }
    top += height;
  }
  const across = Math.max(Math.min(fitting, lone.length), ...[...places.values()].map(({ x }) => x + 1));
  lone.forEach((name, index) => places.set(name, { x: index % across, y: top + Math.floor(index / across) + 0.5 }));
  return { places, across, down: top + Math.ceil(lone.length / across) };
}

function curve(from, to) {
  const steps = Array.from({ length: 13 }, (_, step) => step / 12);
  // An edge along a row bends, so that it does not seem to stop at the tables between.
  const bend = to.x - from.x > 1 && Math.abs(to.y - from.y) < 0.5 ? 1.2 : 0;
  const y = (t) => from.y + (to.y - from.y) * t * t * (3 - 2 * t) + bend * t * (1 - t);
  return steps.map((t) => [from.x + (to.x - from.x) * t, y(t)]);
}

const ruler = Object.assign(document.createElement("canvas").getContext("2d"), { font: "600 12px system-ui, sans-serif" });

// No name is cut: a column is as wide as its longest, and the frame scrolls.
function drawGraph(element, shown, chosen) {
  const frame = element.parentElement, room = frame.clientWidth - 16, needs = (name) => ruler.measureText(name).width + 36;
  const { places, across, down } = place(shown, Math.max(1, Math.floor(room / Math.max(150, ...[...shown].map(needs)))));
  const widths = Array(across).fill(100);
  for (const [name, { x }] of places) widths[x] = Math.max(widths[x], needs(name));
  const needed = widths.reduce((a, b) => a + b), width = Math.max(room, needed);
  let left = 0;
  const middles = widths.map((each) => ((left += each) - each / 2) * (width / needed));
  const pixels = ([x, y]) => [middles[Math.floor(x)] + (x % 1) * (middles[Math.ceil(x)] - middles[Math.floor(x)]), 38 + 42 * y];
  const edges = [], names = [], points = [];
  for (const table of facts.tables.filter(({ name }) => places.has(name)).reverse()) { // the worst on top
    const { name } = table, at = places.get(name), [x, y] = pixels([at.x, at.y]);
    for (const input of inputsOf(name).filter((other) => shown.has(other))) {
      const blocks = tables.get(input).health === "failing" || tables.get(input).last_build_status === "upstream_failed";
      edges.push(line(blocks ? "edge failing" : "edge", curve(places.get(input), at).map(pixels)));
    }
    const stands = name === chosen || table.health === "failing";
    names.push(svg("text", { class: stands ? "node strong" : "node", x, y: y - 15, "data-table": name }, name));
    points.push({ x, y, name, state: table.health, hover: `${name}\n${table.reason}` });
  }
  plot(element, width, 38 + 42 * down, [...edges, ...names], points);
  const first = places.get(chosen ?? facts.tables.find(({ name }) => places.has(name)).name), [x, y] = pixels([first.x, first.y]);
  frame.scrollTo(x - frame.clientWidth / 2, y - frame.clientHeight / 2);
}

// Touch and the arrow keys scroll a frame by themselves. This lets a mouse drag it.
function makeDraggable(frame) {
  let moved = 0;
  frame.onpointerdown = () => (moved = 0);
  frame.onpointermove = (event) => {
    if (event.pointerType !== "mouse" || event.buttons !== 1 || event.target === frame) return;
    moved += Math.hypot(event.movementX, event.movementY);
    frame.scrollBy(-event.movementX, -event.movementY);
  };
  frame.onclick = (event) => moved > 4 && event.stopPropagation();
}
