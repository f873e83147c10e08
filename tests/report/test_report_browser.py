"""The report in headless Chromium: it draws, loads nothing, and keeps names as text."""

import shutil

import pyarrow as pa
import pytest
from playwright.sync_api import expect, sync_playwright

MARKUP = "<img src=x onerror=alert(1)>"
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
    file, context, unwanted = tmp_path / "report.html", browser.new_context(offline=True), []

    def open_page():
        cli.json("report", "--out", file)
        page = context.new_page()
        page.set_default_timeout(PATIENCE)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda seen: unwanted.append(repr(seen)))
        local = (file.as_uri(), "data:")
        page.on("request", lambda r: r.url.startswith(local) or unwanted.append(r.url))
        page.goto(file.as_uri())
        page.wait_for_selector("body[data-ready]")
        return page

    open_page.unwanted = unwanted
    yield open_page
    context.close()
    assert unwanted == []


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
    expect(builds).to_contain_text(["succeeded, 2 rows", "succeeded, 5 rows", "failed, 5 rows"])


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
