// The search over tables and columns. Each word must be found, whole or in part.

const MOST_COLUMNS = 50;
const lower = (...parts) => parts.filter(Boolean).join(" ").toLowerCase();
const searched = facts.tables.map((table) => ({
  table,
  words: lower(table.name, table.owner ?? "no owner", `health:${table.health}`, table.description),
  columns: columnsOf(table).map((column) => ({ ...column, words: lower(column.name, column.description) })),
}));

function search() {
  const words = $("#tables input").value.toLowerCase().split(/\s+/).filter(Boolean);
  // "health" and its parts would else find every table, through the prefix.
  const has = (text, word) => (word.startsWith("health:") ? text : text.replace("health:", "")).includes(word);
  const columns = searched.map((entry) => entry.columns.filter((column) => {
    const all = `${entry.words} ${entry.table.name.toLowerCase()}.${column.words}`;
    const isOwn = (word) => column.words.includes(word) || (word.includes(".") && !entry.words.includes(word));
    return words.some(isOwn) && words.every((word) => has(all, word));
  }));
  const matches = (index) => columns[index].length || words.every((word) => has(searched[index].words, word));
  $("#tables .empty").hidden = shorten($("#tables"), matches) > 0;
  const found = columns.flatMap((own, index) => own.map((column) => [searched[index].table.name, column]));
  const rows = found.slice(0, MOST_COLUMNS).map(([table, column]) => [columnLink([table, column.name]), html("code", {}, column.type), column.description]);
  $("#found-columns").replaceChildren(...(found.length ? [
    html("h3", {}, counted(found.length, "column"), found.length > MOST_COLUMNS && html("small", {}, ` the first ${MOST_COLUMNS}; add a word to narrow them`)),
    listing(["Column", "Type", "Description"], rows),
  ] : []));
}

function focusSearch() {
  $("#tables").scrollIntoView();
  $("#tables input").focus({ preventScroll: true });
}
