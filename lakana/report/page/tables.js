// The lists, and the small charts in their rows.

function fillStrip(cell, table) {
  table.checked_at.forEach((at, index) => {
    const letters = table.checks.map((check) => check.history[index]);
    const worst = OUTCOMES[[..."fewp"].find((letter) => letters.includes(letter))];
    if (worst) cell.append(html("i", { className: worst, title: `${utc(at)}: ${worst}` }));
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
