"""The first word of each command and where its code is, so that a call imports only its own."""

SECTIONS = {
    "Build": {
        "init": ("starting", "Start a project, with a sample that builds at once."),
        "build": ("building", "Deploy the files on disk and run them."),
        "test": ("trying", "Run the unit tests of the files on disk."),
        "preview": ("trying", "Show the rows that the files on disk would give a table."),
        "try": ("trying", "Try the files on disk in a clone, and show what they would change."),
        "deploy": ("deploys", "Check the project and make it the current version."),
        "run": ("building", "Build the deployed project's tables."),
        "rollback": ("deploys", "Make an earlier version of the project current again."),
        "schema": ("schemas", "Print the JSON Schema of a project's files."),
        "import": ("starting:importing", "Turn another tool's project into a Lakana project."),
    },
    "Look": {
        "sql": ("sql", "Query tables, export rows, or write a table from a query."),
        "table": ("tables", "Inspect, load, restore and maintain tables."),
        "check": ("checks", "See what checks found, and run them again."),
        "runs": ("runs", "Inspect, cancel and resume runs."),
        "artifact": ("artifacts", "Get the files that Python assets made."),
        "report": ("report", "Write one web page on the state of an environment."),
        "deploys": ("deploys:past", "See past deploys."),
        "deployments": ("deploys:current", "See what is deployed now, and set who it runs as."),
        "project-version": ("deploys:versions", "See what a deployed version holds."),
    },
    "Operate": {
        "env": ("environments", "Create, clone, protect and delete environments."),
        "lake": ("lake", "Copy the whole lake, and verify it."),
        "job": ("jobs", "List, start and pause jobs."),
        "worker": ("worker", "Take queued runs, start due jobs and send notifications."),
        "secret": ("secrets", "Keep webhook addresses and credentials."),
        "serve": ("serve", "Serve the REST API and the Iceberg catalog."),
        "query": ("queries", "List and stop a server's running queries."),
    },
    "Control access": {
        "whoami": ("principals", "Show who Lakana takes you to be."),
        "principal": ("principals:principals", "Manage users and service accounts."),
        "group": ("principals:groups", "Manage groups of principals."),
        "token": ("principals:tokens", "Issue and revoke tokens."),
        "grant": ("grants", "Say who may do what."),
        "row-filter": ("policies:filters", "Hide rows from a principal or group."),
        "column-mask": ("policies:masks", "Hide a column's values from a principal or group."),
        "access": ("grants:access", "Explain a principal's rights."),
        "audit": ("audit", "See who changed what, and who was refused."),
    },
}
"""As `lakana --help` lists them. Each names a module of `lakana.cli.commands` and an `App` in it,
by default `app`. The word is that app's command of the same name, or else the group of them all."""

WORDS = {word: entry for section in SECTIONS.values() for word, entry in section.items()}
