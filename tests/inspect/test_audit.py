"""`audit list`."""

from datetime import UTC, date, datetime
from unittest import mock

import pyarrow as pa
import pytest

from lakana import clock
from lakana.errors import PermissionDenied
from tests.support.past import ago, principal

ONE = pa.table({"id": [1]})


def test_changes_and_refusals_are_listed_with_lake_wide_events_newest_first(client, cli):
    client.tables.replace("dev", "s.t", ONE)
    cli.json("env", "create", "prod")
    ana = principal(cli, "ana")
    with pytest.raises(PermissionDenied):
        ana.tables.delete("dev", "s.t")
    client.tables.delete("dev", "s.t")

    events = cli.json("audit", "list")
    assert [(e.event_type, e.environment) for e in events[:5]] == [
        ("TABLE_DELETED", "dev"),
        ("AUTHORIZATION_DENIED", "dev"),
        ("TOKEN_ISSUED", None),
        ("PRINCIPAL_CREATED", None),
        ("ENVIRONMENT_CREATED", None),
    ]
    assert cli.json("audit", "list", "--principal", "ANA") == [events[1]]
    assert cli.json("audit", "list", "--event-type", "table_deleted") == [events[0]]
    assert cli.json("audit", "list", "--limit", 2) == events[:2]
    assert cli.json("audit", "list", "--principal", "' OR true --") == []
    assert events[2] in cli.json("audit", "list", "--env", "prod")
    assert events[0] not in cli.json("audit", "list", "--env", "prod")
    assert "lake-wide" in cli("audit", "list").expect(0).stdout


def test_the_log_needs_its_grant_and_the_lake_wide_log_a_lake_wide_one(client, cli):
    client.tables.replace("dev", "s.t", ONE)
    with pytest.raises(PermissionDenied):
        principal(cli, "eng", "--role DATA_ENGINEER").audit.list("dev")
    local = principal(cli, "local", "--role ADMIN --env dev")
    assert {event.environment for event in local.audit.list("dev")} == {"dev"}
    with pytest.raises(PermissionDenied):
        local.sql("FROM system.lake_audit_events")
    auditor = principal(cli, "auditor", "--action READ_AUDIT_LOG")
    assert {event.environment for event in auditor.audit.list("dev")} == {"dev", None}


def test_times_are_iso_times_whole_days_or_durations(client):
    for name, day, hour in [("s.a", 1, 12), ("s.b", 2, 6), ("s.c", 2, 23)]:
        moment = datetime(2020, 3, day, hour, tzinfo=UTC)
        with mock.patch.object(clock, "now", lambda moment=moment: moment):
            client.tables.replace("dev", name, ONE)
    with ago(hours=2):
        client.tables.replace("dev", "s.d", ONE)
    cases = [
        ("2020-03-02", None, "bcd"),
        (None, "2020-03-02", "abc"),
        (date(2020, 3, 2), date(2020, 3, 2), "bc"),
        ("2020-03-02T06:00", "2020-03-02 06:00:00Z", "b"),
        (None, "2020-03-02T06:30+01:00", "a"),
        (datetime(2020, 3, 2, 7, tzinfo=UTC), "3h", "c"),
        ("2h30m", None, "d"),
        ("90m", None, ""),
        ("0001-01-01", "9999-12-31", "abcd"),
    ]
    for since, until, expected in cases:
        events = client.audit.list("dev", since=since, until=until)
        written = sorted(e.resource[2:] for e in events if e.resource.startswith("s."))
        assert "".join(written) == expected, (since, until)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--since", "yesterday"], "since is 'yesterday'"),
        (["--until", "2026"], "until is '2026'"),
        (["--since", "2026-02-30"], "2026-01-31"),
        (["--since", ""], "no time"),
        (["--since", "1h", "--until", "2h"], "Swap them"),
        (["--event-type", "TABLE_DELETE"], "Did you mean TABLE_DELETED?"),
    ],
)
def test_a_wrong_filter_is_refused_rather_than_matching_nothing(client, cli, flags, said):
    client.tables.replace("dev", "s.t", ONE)
    assert said in cli.error("audit", "list", *flags).message
