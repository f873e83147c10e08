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
  $("#tables input").oninput = search;
  $("#find").onclick = focusSearch;
  const choice = $("#graph select");
  choice.hidden = !aroundTrouble().size;
  choice.value = tables.size > 40 && !choice.hidden ? "trouble" : "all";
  choice.onchange = drawAll;
}
document.addEventListener("click", ({ target }) => {
  const tile = target.closest("[data-filter]");
  if (target.dataset.table) location.hash = address(target.dataset.table);
  if (target === $("dialog") || target === $("#close")) $("dialog").close();
  if (tile && tables.size) {
    $("#tables input").value = `health:${tile.dataset.filter}`;
    search();
  }
});
$("#theme").onclick = () => document.documentElement.classList.toggle("flipped");
Object.assign($("#runs select"), { hidden: facts.runs.length <= 20, onchange: drawAll });
document.querySelectorAll(".pan").forEach(makeDraggable);
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || !tables.size || event.target.matches("input") || $("dialog").open) return;
  event.preventDefault();
  focusSearch();
});
$("dialog").onclose = () => !$("dialog").open && addressed().has("table") && history.pushState(null, "", "#");
window.onhashchange = followAddress;
let drawnAt = innerWidth;
window.onresize = () => { // A phone changes its height while it scrolls, which needs no new drawing.
  if (innerWidth === drawnAt) return;
  drawnAt = innerWidth;
  drawAll();
  followAddress();
};
followAddress();
drawAll();
