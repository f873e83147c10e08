"""The body of a notification in each format. Names are text in all of them, never markup."""

import html
from collections.abc import Sequence
from datetime import datetime

import msgspec
from msgspec.structs import asdict, replace

from lakana.history.notifications import NotificationEntry, Occasion
from lakana.records import Record

# Slack takes 3,000 characters in a section, and Teams about 28 kB in all.
_LONGEST_LINE = 550
_MOST_DETAILS = 5


class FailedCheck(Record, frozen=True):
    name: str
    description: str | None = None
    note: str | None = None
    value: str | None = None
    """None if anyone has a row filter or a mask on the table, as `expected` is then."""
    expected: str | None = None


_HAPPENED = {
    Occasion.COULD_NOT_START: "could not start",
    Occasion.LATE: "is late",
    Occasion.HEARTBEAT: "succeeded",
}


class Message(Record, frozen=True):
    """The `json` format, and what the others are made from."""

    version: int
    event: Occasion
    delivery_id: str
    job: str
    environment: str
    repository: str
    commit: str | None
    run_id: str | None
    trigger: str
    status: str
    finished_at: datetime
    failed_tasks: Sequence[str]
    failed_checks: Sequence[str]
    command: str
    check_details: Sequence[FailedCheck]


class Absence(Message, frozen=True):
    """Of a scheduled time that has had no run, or no success."""

    scheduled_for: datetime
    reason: str | None


def subject(entry: NotificationEntry) -> str:
    """What the notification is about, for the worker's log."""
    if entry.event is Occasion.LINEAGE:
        return f"of the lineage of run {entry.run_id}"
    return f"that the job {entry.job} {_HAPPENED.get(entry.event, entry.event)}"


def body(entry: NotificationEntry, environment: str, failed_checks: Sequence[FailedCheck]) -> bytes:
    message = Message(
        *(1, entry.event, entry.id, entry.job, environment, entry.repository, entry.commit_sha),
        *(entry.run_id, entry.trigger, entry.status, entry.created_at, entry.failed_tasks),
        [check.name for check in failed_checks],
        f"lakana runs show {entry.run_id} --env {environment}",
        [check for check in failed_checks if check.description or check.note],
    )
    if entry.scheduled_for:
        runless = replace(message, run_id=None, command=f"lakana job list --env {environment}")
        message = Absence(**asdict(runless), scheduled_for=entry.scheduled_for, reason=entry.reason)
    render = {"slack": _slack, "teams": _teams}.get(entry.notify.format)
    return msgspec.json.encode(render(_lines(message)) if render else message)


def _lines(message: Message) -> list[str]:
    subject = f"job {message.job} of {message.repository}"
    if message.event is Occasion.TEST:
        title = f"A test for the {subject} in {message.environment}. Nothing has failed."
    else:
        title = (
            f"The {subject} {_HAPPENED.get(message.event, message.event)} in {message.environment}."
        )
    if isinstance(message, Absence):
        due = f"It was due at {message.scheduled_for:%Y-%m-%d %H:%M} UTC. {message.reason}"
        return [title, due[:_LONGEST_LINE], message.command]
    commit = f", commit {message.commit[:12]}" if message.commit else ""
    lines = [
        title,
        f"Run {message.run_id} ({message.trigger}{commit}) ended at "
        f"{message.finished_at:%Y-%m-%d %H:%M} UTC.",
        _listed("Failed tasks", message.failed_tasks),
        _listed("Failed checks", message.failed_checks),
        *map(_detail, message.check_details[:_MOST_DETAILS]),
        message.command,
    ]
    return [line for line in lines if line]


def _detail(check: FailedCheck) -> str:
    figures = check.value and check.expected and f"{check.value}, expected {check.expected}"
    said = "; ".join(filter(None, [check.note, figures, check.description]))
    return f"{check.name}: {said}"[:_LONGEST_LINE]


def _listed(label: str, items: Sequence[str]) -> str:
    line = f"{label}: {', '.join(items)}" if items else ""
    return (
        line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}… ({len(items):,} in all)"
    )


def _slack(lines: list[str]) -> object:
    """`text` is what a phone shows. Slack reads `&`, `<` and `>` as markup there."""
    return {
        "text": html.escape(lines[0], quote=False),
        "mrkdwn": False,
        "blocks": [
            {
                "type": "section",
                "text": {"type": "plain_text", "text": html.escape(line, False), "emoji": False},
            }
            for line in lines
        ],
    }


def _teams(lines: list[str]) -> object:
    """An Adaptive Card for a Workflows webhook. Unlike a TextBlock, a TextRun has no Markdown."""
    blocks = [
        {
            "type": "RichTextBlock",
            "inlines": [{"type": "TextRun", "text": line, "weight": "Default" if at else "Bolder"}],
        }
        for at, line in enumerate(lines)
    ]
    card = {
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": blocks,
    }
    kind = "application/vnd.microsoft.card.adaptive"
    return {
        "type": "message",
        "attachments": [{"contentType": kind, "contentUrl": None, "content": card}],
    }
