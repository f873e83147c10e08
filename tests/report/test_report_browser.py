"""The report in headless Chromium: it draws, loads nothing, and keeps names as text."""

import re
import shlex
import shutil

import pyarrow as pa
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.report import shop
from tests.report.shop import LONG, MARKUP

PATIENCE = 60_000
expect.set_options(timeout=PATIENCE / 3)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("Chromium is not on PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def opened(browser, cli, tmp_path):
    """Opens the report. Any error, warning, dialog or request from the page fails the test."""
    file, contexts, unwanted = tmp_path / "report.html", [], []

    def open_page(text=None, address="", **device):
        if text is None:
            cli.json("report", "--out", file)
        else:
            file.write_text(text, encoding="utf-8")
        contexts.append(browser.new_context(offline=True, **device))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda seen: unwanted.append(repr(seen)))
        local = (file.as_uri(), "data:")
        page.on("request", lambda r: r.url.startswith(local) or unwanted.append(r.url))
        page.goto(file.as_uri() + address)
        page.wait_for_selector("body[data-ready]")
        return page

    open_page.unwanted = unwanted
    yield open_page
    for context in contexts:
        context.close()
    assert unwanted == []


@pytest.fixture(scope="module")
def made():
    return {}


@pytest.fixture
def reports(made, project, client, cli, lake):
    """The shop's report for each reader. Only the first test that asks builds the lake."""
    if not made:
        made.update(shop.reports(project, client, cli, lake))
    return made


def test_the_charts_follow_the_facts_in_light_and_dark(project, opened):
    project.asset("s.after", "FROM s.t")
    for sql in ("FROM range(2) r(id)", "FROM range(5) r(id)", "SELECT NULL::BIGINT AS id"):
        project.asset("s.t", sql, checks={"has_id": {"not_null": ["id"]}}).build()
    page = opened()
    expect(page.locator("h1")).to_have_text("1 table is failing")
    expect(page.locator("#graph .node")).to_have_text(["s.after", "s.t"])
    expect(page.locator("#runs .point")).to_have_count(3)
    expect(page.locator("#slowest .bar")).to_have_count(2)
    expect(page.locator("#tables .strip i")).to_have_class(["passed", "passed", "failed"])

    failing = page.locator("#graph .point").last
    expect(failing).to_have_css("fill", "rgb(207, 46, 59)")
    page.emulate_media(color_scheme="dark")
    expect(failing).to_have_css("fill", "rgb(255, 107, 118)")
    page.click("#theme")
    expect(failing).to_have_css("fill", "rgb(207, 46, 59)")

    failing.click(force=True)
    expect(page.locator("#detail-name")).to_have_text("s.t")
    expect(page.locator("#detail-checks .ytick")).to_have_text("has_id (1 row)")
    builds = page.locator("#detail-rows .point")
    expect(builds).to_contain_text(
        ["succeeded, 2 rows", "succeeded, 5 rows", "failed, wrote 1 row, published nothing"]
    )


def test_names_and_descriptions_stay_text(project, opened):
    name, prose = f"s.{MARKUP}", f"</script><!--<script>{MARKUP} {{{{ 7 * 7 }}}} &amp;"
    project.asset(name, "SELECT 1 AS id", description=prose, owner=prose)
    project.check(f"{name}/<b>x&lt;", f'FROM s."{MARKUP}"', on_failure="keep")
    project.asset("s.after", f'FROM s."{MARKUP}"').build()
    page = opened()
    expect(page.locator("#failing h3")).to_have_text(f"{name} {prose}")
    expect(page.locator("#graph .node").last).to_have_text(name)
    page.click("#failing h3 .name")
    expect(page.locator("#detail-name")).to_have_text(name)
    expect(page.locator("#detail-description")).to_have_text(prose)
    expect(page.locator("#detail-checks .ytick")).to_have_text("<b>x&lt; (1 row)")
    expect(page.locator("#detail-checks .xtick").last).not_to_contain_text(".")
    expect(page.locator("img")).to_have_count(0)


@pytest.mark.slow
def test_a_large_lake_opens_on_its_trouble_and_can_be_searched(project, opened):
    for number in range(42):
        project.asset(f"s.t{number:02}", "FROM s.t00" if number == 1 else "SELECT 1 AS id")
    project.check("s.t01/wrong", "FROM s.t01", on_failure="warn").build()
    page = opened()
    rows, nodes = page.locator("#tables tbody tr:visible .name"), page.locator("#graph .node")
    expect(nodes).to_have_text(["s.t00", "s.t01"])
    page.select_option("#graph select", "all")
    expect(nodes).to_have_count(42)
    expect(rows).to_have_count(15)
    page.click("#tables .more")
    expect(rows).to_have_count(42)
    page.fill("#tables input", "T41")
    expect(rows).to_have_text(["s.t41"])
    page.click(".tiles .warning")
    expect(rows).to_have_text(["s.t01"])
    page.set_viewport_size({"width": 400, "height": 800})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 400")


def test_an_empty_environment_draws_and_the_policy_stops_other_scripts(client, opened):
    client.tables.replace("dev", "s.t", pa.table({"id": [1]}))
    client.tables.delete("dev", "s.t")
    page = opened()
    expect(page.locator("h1")).to_have_text("There are no tables to show")
    with page.expect_console_message(lambda message: "Content Security Policy" in message.text):
        page.evaluate(
            "document.head.append(Object.assign(document.createElement('script'), "
            "{textContent: 'window.ran = true'}))"
        )
    assert page.evaluate("window.ran") is None
    opened.unwanted.clear()


def test_each_failure_is_given_its_present_cause(reports, opened):
    page = opened(reports["admin"])
    expect(page.locator("h1")).to_have_text("3 tables are failing, and 1 run failed as a whole")
    cards = page.locator("#failing article")
    run, broken, few, old = (
        cards.filter(has=page.locator("h3", has_text=name)).inner_text()
        for name in ("shop / nightly", "clean.orders", "clean.few", "clean.old")
    )
    assert "The lake could not be read." in run
    assert "Its last build failed." in broken
    assert "assets/clean/orders.sql: Conversion Error." in broken
    assert "positive" not in broken and "held back" not in broken
    assert "lakana runs show" in broken
    assert "enough too few rows: 2 rows, expected at least 5" in few
    assert "A day has five orders." in few
    assert "no owner" in few
    assert "fresh no recent row: 2020-01-01 00:00:00 UTC, expected within 1" in old
    assert all(card.endswith(" --env dev") for card in (run, broken, few, old))
    assert "s3cr3t" not in reports["admin"]


def test_an_anomaly_is_explained_and_the_panels_commands_settle_it(project, client, cli, opened):
    usual = {"anomaly": "count(*)", "description": "A night has about 100 orders."}
    client.tables.write_query("dev", "raw.t", "FROM range(100)")
    project.asset("s.t", "FROM raw.t", checks={"usual": usual}).deploy()
    for _ in range(7):
        client.runs.start("dev")
    client.tables.write_query("dev", "raw.t", "FROM range(300)", mode="replace")
    client.runs.start("dev")
    page = opened()
    card = page.locator("#failing article")
    expect(card).to_contain_text("The 300 rows that its last build wrote were held back.")
    expect(card.locator(".cause")).to_have_text(re.compile(r"^usual above.*: 300, expected 75"))
    expect(card).to_contain_text(usual["description"])
    page.click("#failing h3 a")
    commands = page.locator("#detail-commands code")
    expect(commands).to_contain_text(["check rows", "check accept", "runs resume"])
    for command in commands.all_inner_texts():
        cli(*shlex.split(command)[1:]).expect(0)
    assert client.tables.get("dev", "s.t").row_count == 300
    page = opened(address="#table=s.t")
    expect(page.locator("h1")).to_have_text("Nothing is failing")
    expect(page.locator("#detail-commands")).to_be_hidden()


def test_a_run_that_failed_as_a_whole_is_the_verdict_until_its_job_succeeds(reports):
    assert "<h1>1 run failed as a whole" in reports["only the run failed"]
    assert "as a whole" not in reports["the job recovered"]


def test_a_panel_has_an_address_that_reloads_and_that_back_leaves(reports, opened):
    page = opened(reports["admin"])
    name, panel = page.locator("#detail-name"), page.locator("dialog")
    page.click("#failing a:text-matches('2.more')")
    expect(page.locator("#detail-lineage p").last.locator("a")).to_have_count(4)
    expect(page.locator("#detail-checks")).to_contain_text("From an earlier run")
    page.click("#detail-lineage .node:text-is('gold.revenue')")
    expect(name).to_have_text("gold.revenue")
    page.reload()
    expect(name).to_have_text("gold.revenue")
    page.go_back()
    expect(name).to_have_text("clean.orders")
    page.go_back()
    expect(panel).to_be_hidden()
    page.go_forward()
    expect(panel).to_be_visible()
    page.keyboard.press("Escape")
    page.wait_for_function("() => location.hash === ''")


def test_the_keyboard_finds_a_column_and_follows_its_lineage(reports, opened):
    page = opened(reports["admin"])
    tables, columns = (
        page.locator("#tables [data-item]:visible a"),
        page.locator("#found-columns a"),
    )
    page.keyboard.press("/")
    page.keyboard.type("euros")
    expect(columns).to_have_text(["gold.revenue.total"])
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    row = page.locator("#detail-columns .chosen td")
    expect(row).to_contain_text(["total", "BIGINT", "In euros", "from clean.orders.amount"])
    expect(page.locator("#detail-description")).to_have_text(MARKUP)
    expect(page.locator("#detail-sql pre")).to_contain_text(f"-- </script>{MARKUP}")
    expect(page.locator("#detail-refresh")).to_contain_text("Built in full: ")
    expect(page.locator("img")).to_have_count(0)
    row.locator("a").first.press("Enter")
    expect(row.last).to_contain_text(["from raw.orders.amount"])
    expect(row.last).to_contain_text(["gold.revenue.total"])
    page.keyboard.press("Escape")
    for words, found in {
        "fail": ["clean.few", "clean.old", "clean.orders"],
        "FAIL no owner": ["clean.few", "clean.old"],
        "platform": ["raw.orders"],
        "revenue.tot": ["gold.revenue"],
        "nowhere": [],
    }.items():
        page.fill("#tables input", words)
        expect(tables).to_have_text(found)


def test_a_phone_shows_windows_and_whole_labels_and_moves_the_graph_by_touch(reports, opened):
    phone = {"viewport": {"width": 375, "height": 700}, "has_touch": True, "is_mobile": True}
    page = opened(reports["admin"], "#table=gold.daily", **phone)
    expect(page.locator("#detail-windows")).to_contain_text("2 windows missing")
    gap = page.locator("#detail-windows tr", has_text="gap")
    expect(gap).to_contain_text("2026-01-03 to 2026-01-05")
    page.tap("#close")
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    expect(page.locator("#graph .node", has_text=LONG)).to_have_count(1)
    frame = page.locator("#graph .pan")
    frame.evaluate("frame => { frame.scrollIntoView(); frame.scrollLeft = 0 }")
    touch, y = page.context.new_cdp_session(page), frame.bounding_box()["y"] + 60
    for kind, xs in (("Start", [300]), ("Move", [200]), ("Move", [100]), ("End", [])):
        points = [{"x": x, "y": y} for x in xs]
        touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
    page.wait_for_function("() => document.querySelector('#graph .pan').scrollLeft > 50")


def test_the_catalog_has_nothing_that_grants_and_policies_hide(reports):
    of_inputs = ("clean.orders", "raw.orders", "sum(amount)", "could not be read")
    figures = ("2020-01-01", "2 rows, expected")
    assert all(words in reports["admin"] for words in (*of_inputs, *figures))
    assert "In euros" in reports["only gold"]
    assert [words for words in of_inputs if words in reports["only gold"]] == []
    assert "<b>enough</b> too few rows</p>" in reports["under policies"]
    assert [words for words in figures if words in reports["under policies"]] == []
