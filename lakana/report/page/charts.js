// The charts. These files are joined into one module, in which this one comes first.

const facts = JSON.parse(document.getElementById("facts").textContent);
const tables = new Map(facts.tables.map((table) => [table.name, table]));
const $ = (selector, root = document) => root.querySelector(selector);
const columnsOf = (table) => (table.definition?.columns ?? []).map(([name, type, description, sources]) => ({ name, type, description, sources }));
const declaredChecks = (table) => new Map(Object.entries(table.definition?.checks ?? {}));
const OUTCOMES = { p: "passed", w: "warned", f: "failed", e: "errored" };
// A shape goes with each colour, for those who cannot tell red from green.
const SHAPES = [
  ["M-5,0a5,5 0 1,0 10,0a5,5 0 1,0 -10,0", ["healthy", "succeeded", "passed", "unchecked", "skipped", "running", "queued"]],
  ["M0,-6 6,0 0,6 -6,0Z", ["warning", "warned", "cancelled", "upstream_failed"]],
  ["M0,-2.5 3.5,-6 6,-3.5 2.5,0 6,3.5 3.5,6 0,2.5 -3.5,6 -6,3.5 -2.5,0 -6,-3.5 -3.5,-6Z", ["failing", "failed", "errored"]],
];

const label = (text, most) => (text.length > most ? `${text.slice(0, most >> 1)}…${text.slice(1 - Math.ceil(most / 2))}` : text);
const utc = (seconds) => new Date(seconds * 1000).toISOString().slice(0, 19).replace("T", " ");
const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
const took = (s) => (s < 90 ? `${+s.toPrecision(2)} s` : s < 5400 ? `${Math.round(s / 60)} min` : `${(s / 3600).toFixed(1)} h`);

// An SVG element. A child that is a string stays text.
function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children) element.append(child);
  return element;
}
// An HTML element. A child that is a string stays text, and an empty one is left out.
function html(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}
const address = (table, more = {}) => `#${new URLSearchParams({ table, ...more })}`;
const line = (kind, points) => svg("polyline", { class: kind, points: points.join(" ") });
const text = (kind, x, y, words) => svg("text", { class: kind, x, y }, words);

function marker({ x, y, state, hover }, more = {}) {
  const d = SHAPES.find(([, states]) => states.includes(state))[0];
  return svg("path", { class: `point ${state}`, d, transform: `translate(${x} ${y})`, ...more }, svg("title", {}, hover));
}

// The points go over the parts, the worst on top, with a legend of their states above.
function plot(element, width, height, parts, points = []) {
  const states = SHAPES.flatMap(([, all]) => all).filter((state) => points.some((point) => point.state === state));
  let x = 8;
  const legend = states.flatMap((state) => {
    const entry = [marker({ x, y: 10, state, hover: state }, { class: `key ${state}` }), text("", x + 11, 10, state)];
    x += 34 + 7 * state.length;
    return entry;
  });
  const marks = states.flatMap((state) => points.filter((point) => point.state === state))
    .map((point) => marker(point, point.name ? { "data-table": point.name } : {}));
  element.replaceChildren(svg("svg", { width, height }, ...parts, ...legend, ...marks));
}

// Points with a time `at` and a `y`. A tick is a `y` and its words. `under` draws beneath the points.
function timeline(element, height, ticks, points, under = () => []) {
  const width = Math.max(200, element.clientWidth); // A page in a hidden frame has none.
  const left = Math.min(width / 2, 16 + 7 * Math.max(...ticks.map(([, words]) => words.length)));
  const moments = points.flatMap(({ at, end }) => [at, end ?? at]), span = Math.max(...moments) - Math.min(...moments);
  const margin = Math.max(span / 50, 30), first = Math.min(...moments) - margin, length = span + 2 * margin;
  const x = (at) => left + ((at - first) / length) * (width - left - 6);
  const parts = ticks.flatMap(([y, words]) => [line("grid", [[left, y], [width, y]]), text("ytick", left - 8, y, words)]);
  const steps = [10, 30, 60, 300, 900, 3600, 10800, 21600, ...[1, 2, 4, 7, 28, 91, 364, 3640].map((days) => days * 86400)];
  const step = steps.find((each) => x(first + each) - left > 90) ?? steps.at(-1);
  for (let at = Math.ceil(first / step) * step; x(at) < width - 30; at += step) {
    const words = step < 86400 ? utc(at).slice(step < 60 ? 11 : 5, step < 60 ? 19 : 16) : utc(at).slice(0, 10);
    parts.push(line("grid", [[x(at), 26], [x(at), height - 22]]), text("xtick", x(at), height - 10, words));
  }
  plot(element, width, height, [...parts, ...under(x)], points.map((point) => ({ ...point, x: x(point.at) })));
}

const lane = (index) => 40 + 26 * index;
const lanes = (names) => names.map((name, index) => [lane(index), label(name, 30)]);

function drawRuns(element) {
  const runs = facts.runs.slice(0, +$("#runs select").value), names = [...new Set(runs.map((run) => run.lane))].sort();
  const points = runs.map((run) => {
    const at = Date.parse(run.began_at) / 1000;
    const about = [counted(run.tasks, "task"), run.failed && `${run.failed} failed`, run.seconds && took(run.seconds)];
    return {
      state: run.status, at, end: at + run.seconds, y: lane(names.indexOf(run.lane)),
      hover: `${run.id.slice(0, 8)} ${run.status}\n${utc(at)}\n${about.filter(Boolean).join(", ")}`,
    };
  });
  const spans = (x) => points.map(({ at, end, y }) => line("span", [[x(at), y], [x(end), y]]));
  timeline(element, lane(names.length) + 12, lanes(names), points, spans);
}

function drawSlowest(element) {
  const rows = facts.slowest, width = element.clientWidth, letters = Math.floor(width / 18);
  const slower = (row) => row.slowdown >= 1.5 && row.last_seconds >= 1;
  const left = 12 + 7 * Math.min(letters, Math.max(...rows.map((row) => row.asset.length)));
  const scale = (width - left - (rows.some(slower) ? 130 : 55)) / (Math.max(...rows.map((row) => row.median_seconds)) || 1);
  plot(element, width, 24 * rows.length, rows.flatMap((row, index) => {
    const y = 12 + 24 * index, length = Math.max(1, scale * row.median_seconds);
    const hover = `${row.asset}\n${counted(row.builds, "build")}, the last in ${took(row.last_seconds)}, the longest in ${took(row.max_seconds)}`;
    return [
      svg("text", { class: "ytick", x: left - 8, y, "data-table": row.asset }, label(row.asset, letters)),
      svg("rect", { class: slower(row) ? "bar warning" : "bar", x: left, y: y - 7, width: length, height: 14 }, svg("title", {}, hover)),
      text("", left + length + 6, y, took(row.median_seconds) + (slower(row) ? `, ${row.slowdown.toFixed(1)}× this week` : "")),
    ];
  }));
}

function drawRows(element, table) {
  const most = Math.max(1, ...table.row_counts), y = (count) => 160 - (125 * count) / most;
  const withheld = new Map(table.withheld), aside = 186; // A build that published nothing has no count.
  const points = table.built_at.map((at, index) => {
    const state = table.statuses[index], rows = table.row_counts[index];
    const wrote = state === "failed" && withheld.has(at) ? `wrote ${counted(withheld.get(at), "row")}, ` : "";
    const said = rows === null ? `${wrote}published nothing` : counted(rows, "row");
    return { state, at, y: rows === null ? aside : y(rows), hover: `${utc(at)}\n${state}, ${said}` };
  });
  const published = points.filter((point) => point.y !== aside), hasAside = published.length < points.length;
  const ticks = [...new Set([0, Math.round(most / 2), most])].map((count) => [y(count), count.toLocaleString("en")]);
  if (hasAside) ticks.push([aside, "unpublished"]);
  timeline(element, hasAside ? 216 : 190, ticks, points, (x) => [line("trend", published.map((point) => [x(point.at), point.y]))]);
}

function drawChecks(element, table) {
  const points = table.checks.flatMap((check, row) => table.checked_at.flatMap((at, index) => {
    const state = OUTCOMES[check.history[index]];
    return state ? { state, at, y: lane(row), hover: `${check.name} ${state}\n${utc(at)}` } : [];
  }));
  const counts = ({ name, failing_rows, expected }) => failing_rows && !expected && !declaredChecks(table).get(name)?.is_measured;
  const names = table.checks.map((check) => (counts(check) ? `${check.name} (${counted(check.failing_rows, "row")})` : check.name));
  timeline(element, lane(names.length) + 12, lanes(names), points);
}
