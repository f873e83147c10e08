// The panel on one table, which the address names. Users' words enter it only as text.

const MOST_RANGES = 20;
const addressed = () => new URLSearchParams(location.hash.slice(1));
const link = (name) => html("a", { className: "name", href: address(name) }, name);
const columnLink = ([table, column]) => html("a", { className: "name", href: address(table, { column }) }, `${table}.${column}`);
const badge = (state) => html("span", { className: `badge ${state}` }, state);
const muted = (words) => words && html("p", { className: "muted" }, words);
const listed = (title, items) => items.length > 0 && html("p", {}, html("span", { className: "muted" }, title), ...items.flatMap((item, index) => [index ? ", " : " ", item]));
const listing = (header, rows) => html("table", { className: "listing" },
  html("thead", {}, html("tr", {}, ...header.map((word) => html("th", {}, word)))),
  html("tbody", {}, ...rows.map((cells) => html("tr", {}, ...cells.map((cell) => html("td", {}, ...[cell].flat()))))));

const commandsPart = ({ name }) => (facts.commands[name] ?? []).flatMap(([why, words]) => [muted(why), html("code", { className: "command" }, words)]);

function columnsPart(table) {
  const columns = columnsOf(table);
  if (!columns.length) return [];
  const below = readersOf(table.name).flatMap((reader) => columnsOf(tables.get(reader)).map((column) => ({ reader, ...column })));
  const feeds = (name) => below.filter(({ sources }) => sources.some(([from, column]) => from === table.name && column === name));
  const rows = columns.map(({ name, type, description, sources }) => [
    html("b", {}, name), html("code", {}, type), description,
    [listed("from", sources.map(columnLink)), listed("feeds", feeds(name).map((each) => columnLink([each.reader, each.name])))],
  ]);
  const lost = table.inputs.length > 0 && !table.definition.is_traced;
  return [listing(["Name", "Type", "Description", "Lineage"], rows), lost && muted("Its columns could not be followed to those of its inputs.")];
}

function checksPart(table) {
  const declared = declaredChecks(table), results = new Map(table.checks.map((check) => [check.name, check]));
  const rows = [...new Set([...results.keys(), ...declared.keys()])].map((name) => {
    const { outcome, finding, is_outdated, description, on_failure, sql } = { ...results.get(name), ...declared.get(name) };
    return [
      html("b", {}, name), outcome ? badge(outcome) : html("small", {}, "not run yet"),
      [finding && html("p", {}, finding), is_outdated && muted("From an earlier run: the last build failed before this check."), muted(description)],
      [html("small", {}, `on failure: ${on_failure}`), sql && html("details", {}, html("summary", {}, "SQL"), html("pre", {}, sql))],
    ];
  });
  return rows.length ? [listing(["Check", "Last result", "", ""], rows)] : [muted("It has no checks.")];
}

function refreshPart({ refresh }) {
  if (!refresh) return [];
  const modes = { incremental: "Refreshed incrementally", full: "Built in full", none: "Left as it was" };
  const how = refresh.reused_from ? `Reused from ${refresh.reused_from}` : modes[refresh.mode] ?? "Built";
  const figures = [
    `${utc(refresh.at)} UTC`, refresh.seconds !== undefined && `took ${took(refresh.seconds)}`,
    refresh.rows_written !== undefined && `${counted(refresh.rows_written, "row")} written`,
    refresh.rows_deleted && `${counted(refresh.rows_deleted, "row")} deleted`,
  ];
  return [
    html("p", {}, html("b", {}, how), refresh.reason && `: ${refresh.reason}`), muted(figures.filter(Boolean).join(" · ")),
    muted(refresh.build_reason && `Why it ran: ${refresh.build_reason}`),
    refresh.warnings && html("p", { className: "cause" }, refresh.warnings),
    html("code", { className: "command" }, `lakana runs show ${refresh.run_id}${facts.flags}`),
  ];
}

function windowsPart({ definition: { windows } = {} }) {
  if (!windows) return [];
  const time = (moment) => moment.slice(0, windows.every === "hour" ? 16 : 10).replace("T", " ");
  const kinds = [["built", "passed", windows.built], ["gap", "failed", windows.gaps], ["to build again", "warned", windows.stale]];
  const rows = kinds.flatMap(([word, tone, ranges]) => ranges.map((range) => ({ word, tone, ...range })))
    .sort((a, b) => Date.parse(b.start) - Date.parse(a.start));
  const missing = windows.gaps.reduce((sum, gap) => sum + gap.windows, 0);
  return [
    html("p", {}, `One for each ${windows.every} of ${windows.column}, in ${windows.timezone}. `, missing ? html("b", { className: "bad" }, `${counted(missing, "window")} missing.`) : "There are no gaps."),
    listing(["State", "From, and up to", "Length"], rows.slice(0, MOST_RANGES).map((row) => [
      html("span", { className: `badge ${row.tone}` }, row.word), `${time(row.start)} to ${time(row.end)}`, counted(row.windows, "window"),
    ])),
    rows.length > MOST_RANGES && muted(`These are the latest ${MOST_RANGES} of ${rows.length} ranges. \`lakana table windows\` lists all.`),
  ];
}

function sqlPart({ definition: { sql, path, language, materialize, is_restricted } = {} }) {
  const hidden = !sql && is_restricted && (language ?? "sql") === "sql";
  return [
    muted([path, materialize && `materialize: ${materialize}`].filter(Boolean).join(" · ")),
    sql && html("pre", {}, sql), hidden && muted("Its SQL is left out, as your grants or policies hide a part of what it holds or reads."),
  ];
}

function showTable(table) {
  const dialog = $("dialog"), { name } = table;
  $("#detail-name").textContent = name;
  Object.assign($(".badge", dialog), { className: `badge ${table.health}`, textContent: table.health });
  $("#detail-facts").textContent = [
    table.reason,
    table.row_count !== null && counted(table.row_count, "row"),
    table.last_write_at && `written ${utc(Date.parse(table.last_write_at) / 1000)} UTC`,
    table.owner ? `owner: ${table.owner}` : "no owner",
  ].filter(Boolean).join(" · ");
  $("#detail-description").textContent = table.description;
  $("#detail-error").textContent = table.error;
  $("#detail-sql h3").textContent = (table.definition?.language ?? "sql") === "sql" ? "SQL" : "Definition";
  if (!dialog.open) dialog.showModal();
  const [above, below] = [inputsOf, readersOf].map((next) => [...reach([name], next)].slice(1));
  for (const [id, parts] of Object.entries({
    commands: commandsPart(table), columns: columnsPart(table), checks: checksPart(table), refresh: refreshPart(table),
    windows: windowsPart(table), sql: sqlPart(table),
    lineage: [listed("Upstream:", above.map(link)), listed("Downstream:", below.map(link))],
  })) {
    $(`#detail-${id}`).hidden = !parts.some(Boolean);
    $(`#detail-${id} > div`).replaceChildren(...parts.filter(Boolean));
  }
  $("#detail-rows").hidden = !table.row_counts.some((count) => count !== null) && !table.withheld.length;
  $("#detail-checks .chart").replaceChildren();
  if (!$("#detail-rows").hidden) drawRows($("#detail-rows .chart"), table);
  if (table.checks.length) drawChecks($("#detail-checks .chart"), table);
  if (!$("#detail-lineage").hidden) drawGraph($("#detail-lineage .chart"), new Set([name, ...above, ...below]), name);
}

function followAddress() {
  const asked = addressed(), table = tables.get(asked.get("table"));
  if (!table) return $("dialog").close();
  showTable(table);
  const row = $("#detail-columns tbody")?.rows[columnsOf(table).findIndex(({ name }) => name === asked.get("column"))];
  $("#close").focus(); // The link that led here may be gone.
  $("dialog").scrollTop = 0;
  row?.classList.add("chosen");
  row?.scrollIntoView({ block: "center" });
  document.getElementById(`detail-${asked.get("part")}`)?.scrollIntoView();
}
