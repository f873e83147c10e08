// Wires the page up.

function drawAll() {
  const graph = (element) => drawGraph(element, $("#graph select").value === "all" ? new Set(tables.keys()) : aroundTrouble());
  for (const [id, draw] of Object.entries({ graph, runs: drawRuns, slowest: drawSlowest })) {
    if ($(`#${id} .chart`)) draw($(`#${id} .chart`));
  }
  document.body.dataset.ready = "";
}

for (const section of document.querySelectorAll("[data-first]")) shorten(section);
if (tables.size) {
  document.querySelectorAll("#tables [data-item]").forEach((row, index) => {
    fillStrip($(".strip", row), facts.tables[index]);
    fillSpark($(".spark", row), facts.tables[index]);
  });
  $("#tables input").oninput = filterTables;
  const choice = $("#graph select");
  choice.hidden = !aroundTrouble().size;
  choice.value = tables.size > 40 && !choice.hidden ? "trouble" : "all";
  choice.onchange = drawAll;
}
document.addEventListener("click", ({ target }) => {
  const tile = target.closest("[data-filter]");
  if (target.dataset.table) showTable(target.dataset.table);
  if (target === $("dialog") || target === $("#close")) $("dialog").close();
  if (tile && tables.size) {
    $("#tables input").value = tile.dataset.filter;
    filterTables();
  }
});
$("#theme").onclick = () => document.documentElement.classList.toggle("flipped");
Object.assign($("#runs select"), { hidden: facts.runs.length <= 20, onchange: drawAll });
window.onresize = drawAll;
drawAll();
