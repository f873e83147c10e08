"""`lakana query`."""

from typing import Annotated

from typer import Argument

from lakana.cli import layout
from lakana.cli.invocation import Invocation
from lakana.cli.tree import App

app = App()


@app.command("list")
def list_queries(call: Invocation) -> None:
    """List your queries that are running on a server, or everyone's if you are an admin."""
    call.show_list(
        call.client.queries.list(call.environment),
        ["id", "principal", "started", "query"],
        lambda q: (q.id, q.principal, layout.ago(q.started_at), " ".join(q.sql.split())[:200]),
        empty="No query is running. Only a server, named by --url, knows those of other processes.",
    )


@app.command()
def stop(call: Invocation, query_id: Annotated[str, Argument(metavar="ID")]) -> None:
    """Stop a query, by its id in `lakana query list`."""
    query = call.client.queries.stop(call.environment, query_id)
    call.tell(query, f"The query {query.id} of {query.principal} is stopped.")
