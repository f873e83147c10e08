"""One lake with every kind of trouble, and its report as each kind of reader gets it."""

from datetime import UTC, datetime, timedelta

import pyarrow as pa

from tests.support.past import principal, record

MARKUP = "<img src=x onerror=alert(1)>"
LONG = "gold.customer_lifetime_value_by_region_and_channel"


def reports(project, client, cli, lake):
    def load(*amounts):
        orders = pa.table({"id": range(len(amounts)), "amount": amounts})
        client.tables.replace("dev", "raw.orders", orders)

    def nightly(status, hours_ago, error=None):
        at = datetime.now(UTC) - timedelta(hours=hours_ago)
        run = {"run_id": f"{hours_ago:016}", "repository": "shop", "job": "nightly"}
        times = {"created_at": at, "started_at": at, "finished_at": at}
        ending = {"trigger": "schedule", "status": status, "error_message": error}
        record(lake, "runs", [run | times | ending])
        return client.reports.html("dev")

    load("1", "2")
    found = {"only the run failed": nightly("failed", 3, "No worker was left.")}
    found["the job recovered"] = nightly("succeeded", 2)
    _write(project).build("--start", "2026-01-01", "--end", "2026-01-03")
    load("1", "-2")
    project.run("--start", "2026-01-05", "--end", "2026-01-06")
    load("1", "s3cr3t")
    project.run("--start", "2026-01-05", "--end", "2026-01-06")
    found["admin"] = nightly("failed", 1, "The lake could not be read.")
    found["only gold"] = principal(cli, "ana", "--role VIEWER --env dev --ns gold").reports.html(
        "dev"
    )
    filtered = principal(cli, "bo", "--role VIEWER --env dev")
    for table in ("clean.few", "clean.old"):
        client.policies.create_filter("dev", table, "false", principal="bo")
    return found | {"under policies": filtered.reports.html("dev")}


def _write(project):
    project.config(inputs={"raw.orders": {"owner": "platform"}})
    project.asset(
        "clean.orders", "SELECT id, amount::BIGINT AS amount FROM raw.orders", owner="sales"
    )
    project.check("clean.orders/positive", "FROM clean.orders WHERE amount < 0")
    enough = {"row_count": {"min": 5}, "description": "A day has five orders."}
    project.asset("clean.few", "SELECT id FROM raw.orders", checks={"enough": enough})
    fresh = {"freshness": {"column": "day", "within": "1d"}}
    project.asset("clean.old", "SELECT DATE '2020-01-01' AS day", checks={"fresh": fresh})
    project.asset(
        "gold.revenue",
        f"SELECT id, sum(amount)::BIGINT AS total -- </script>{MARKUP}\n"
        "FROM clean.orders GROUP BY id",
        description=MARKUP,
        columns={"total": f"In euros {MARKUP}"},
        refresh="auto",
    )
    for name in (LONG, "gold.copy", "gold.sample"):
        project.asset(name, "SELECT id FROM clean.orders", materialize="view")
    window = {"column": "day", "every": "day", "start": "2026-01-01"}
    return project.asset(
        "gold.daily", "SELECT $start_date AS day", materialize="incremental", window=window
    )
