"""Queries that are under way."""

from datetime import datetime

from lakana.records import Record


class RunningQuery(Record, frozen=True):
    id: str
    principal: str
    started_at: datetime
    sql: str
