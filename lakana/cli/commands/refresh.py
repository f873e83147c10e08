"""`lakana table explain`."""

from lakana.cli import layout, terminal
from lakana.cli.invocation import Invocation
from lakana.cli.tree import App
from lakana.results.refresh import RefreshPlan

app = App()


@app.command()
def explain(call: Invocation, table: str) -> None:
    """Say how a table would be refreshed, or which line of its query prevents that."""
    call.show(call.client.tables.explain(call.environment, table), _show)


def _show(plan: RefreshPlan) -> None:
    if plan.refresh_reason:
        terminal.say(f"{plan.table} has no automatic refresh: {plan.refresh_reason}.")
    else:
        terminal.say(f"{plan.table} has an incremental refresh, from its inputs' changes.")
    if plan.steps:
        terminal.say()
        layout.table(["place", "method"], [(step.place, step.method) for step in plan.steps])
    if plan.checks:
        terminal.say()
        rows = [(each.check, each.refresh_mode, each.refresh_reason) for each in plan.checks]
        layout.table(["check", "mode", "reason"], rows)
