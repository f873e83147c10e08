// The lists, their filter, and the panel on one table. Names enter the page only as text.

function fillStrip(cell, table) {
  table.checked_at.forEach((at, index) => {
    const letters = table.checks.map((check) => check.history[index]);
    const worst = OUTCOMES[[..."fewp"].find((letter) => letters.includes(letter))];
    if (worst) cell.append(Object.assign(document.createElement("i"), { className: worst, title: `${utc(at)}: ${worst}` }));
  });
}

function fillSpark(cell, table) {
  const counts = table.row_counts.filter((count) => count !== null);
  if (counts.length < 2) return;
  const low = Math.min(...counts), spread = Math.max(...counts) - low;
  const points = counts.map((count, index) => [(120 * index) / (counts.length - 1), spread ? 17 - (16 * (count - low)) / spread : 9]);
  cell.innerHTML = `<svg width="120" height="18"><polyline points="${points.join(" ")}"/></svg>`;
}

// A section shows its first few matching items until more are asked for.
function shorten(section, matches = () => true) {
  const more = $(".more", section), first = +section.dataset.first;
  const items = [...section.querySelectorAll("[data-item]")], found = items.filter((_, index) => matches(index));
  for (const item of items) item.hidden = true;
  for (const item of found.slice(0, first)) item.hidden = false;
  if (more) {
    more.hidden = found.length <= first;
    more.textContent = `Show all ${found.length.toLocaleString("en")}`;
    more.onclick = () => {
      for (const item of found) item.hidden = false;
      more.hidden = true;
    };
  }
  return found.length;
}

function filterTables() {
  const words = $("#tables input").value.toLowerCase().split(/\s+/);
  const matches = (index) => {
    const { name, owner, health } = facts.tables[index];
    return words.every((word) => health === word || `${name} ${owner ?? ""}`.toLowerCase().includes(word));
  };
  $("#tables .empty").hidden = shorten($("#tables"), matches) > 0;
}

function showTable(name) {
  const table = tables.get(name), dialog = $("dialog");
  if (!table) return;
  $("#detail-name").textContent = name;
  Object.assign($(".badge", dialog), { className: `badge ${table.health}`, textContent: table.health });
  $("#detail-facts").textContent = [
    table.reason,
    table.row_count !== null && counted(table.row_count, "row"),
    table.last_write_at && `written ${utc(Date.parse(table.last_write_at) / 1000)} UTC`,
    table.owner && `owner: ${table.owner}`,
  ].filter(Boolean).join(" · ");
  $("#detail-description").textContent = table.description;
  if (!dialog.open) dialog.showModal();
  const related = lineOf(name);
  for (const [id, applies, draw] of [
    ["rows", table.row_counts.some((count) => count !== null), drawRows],
    ["checks", table.checks.length, drawChecks],
    ["graph", related.size > 1, (element) => drawGraph(element, related, name)],
  ]) {
    const chart = $(`#detail-${id} .chart`);
    $(`#detail-${id}`).hidden = !applies;
    if (applies) draw(chart, table);
  }
  dialog.scrollTop = 0;
}
