"""A run as OpenLineage events: a job for the run and, under it, one for each build and its checks.

They hold names, types and counts, and never an error's text or a row's value.
"""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from lakana import names
from lakana.access.records import POLICIES
from lakana.access.scope import Scope
from lakana.history import deployments
from lakana.inspect import lineage, runs
from lakana.query import history
from lakana.records import Record
from lakana.results.runs import CheckResult, Outcome, Run, Task, TaskKind
from lakana.tables import entries
from lakana.version import __version__

Json = dict[str, Any]

_PRODUCER = f"urn:lakana:{__version__}"
_SPEC = "https://openlineage.io/spec"
_FACETS = {
    "parent": ("1-2-0", "ParentRunFacet"),
    "jobType": ("2-0-4", "JobTypeJobFacet"),
    "schema": ("1-2-0", "SchemaDatasetFacet"),
    "columnLineage": ("1-2-0", "ColumnLineageDatasetFacet"),
    "outputStatistics": ("1-0-2", "OutputStatisticsOutputDatasetFacet"),
    "dataQualityAssertions": ("1-2-0", "DataQualityAssertionsDatasetFacet"),
}
_ENDINGS = {"succeeded": "COMPLETE", "failed": "FAIL", "cancelled": "ABORT"}


def events(scope: Scope, run_id: str) -> Iterator[Json]:
    """Of a run that has ended, in the order in which to send them."""
    with history.opened(scope) as past:
        run = runs.run(past, run_id)
    assets = deployments.load_version(
        scope.environment, run.project_version_id or ""
    ).manifest.assets
    built = [task.asset for task in run.tasks if task.kind is TaskKind.ASSET and task.started_at]
    inputs = {asset.name: asset.inputs for asset in assets}
    return _Story(scope, run, inputs, lineage.column_sources(scope, built)).events()


class _Story(Record, frozen=True):
    scope: Scope
    run: Run
    inputs: Mapping[str, Sequence[str]]
    sources: Mapping[str, Mapping[str, set[tuple[str, str]]]]

    @property
    def _namespace(self) -> str:
        return f"lakana://{self.scope.environment.name}"

    def events(self) -> Iterator[Json]:
        run = self.run
        start, end = self._pair(None, "JOB", run.started_at, run.finished_at, run.status)
        yield start
        for task in run.tasks:
            if task.started_at and task.status in _ENDINGS:
                yield from self._of_task(task)
        yield end

    def _of_task(self, task: Task) -> Iterator[Json]:
        times = task.started_at, task.finished_at
        if task.kind is TaskKind.ASSET:
            inputs = [self._dataset(name) for name in self.inputs.get(task.asset, ())]
            for event in self._pair(task.asset, "MODEL", *times, task.status):
                output = self._output(task, is_written=event["eventType"] == "COMPLETE")
                yield event | {"inputs": inputs, "outputs": [output]}
        if task.checks:
            found = [_assertion(check) for check in task.checks]
            stops = any(not each["success"] and each["severity"] == "error" for each in found)
            status, table = "failed" if stops else "succeeded", self._dataset(task.asset)
            start, end = self._pair(f"{task.asset}.checks", "TEST", *times, status)
            facets = _facet("dataQualityAssertions", assertions=found)
            yield start | {"inputs": [table]}
            yield end | {"inputs": [table | {"inputFacets": facets}]}

    def _pair(
        self, part: str | None, kind: str, start: datetime | None, end: datetime | None, status: str
    ) -> list[Json]:
        run, job = self._identity(part)
        if part:
            parent_run, parent_job = self._identity(None)
            run["facets"] = _facet("parent", run=parent_run, job=parent_job)
        job["facets"] = _facet(
            "jobType", processingType="BATCH", integration="LAKANA", jobType=kind
        )
        common = {
            "producer": _PRODUCER,
            "schemaURL": f"{_SPEC}/2-0-2/OpenLineage.json#/$defs/RunEvent",
            "run": run,
            "job": job,
        }
        return [
            {"eventType": event, "eventTime": (time or self.run.created_at).isoformat(), **common}
            for event, time in (("START", start), (_ENDINGS[status], end))
        ]

    def _identity(self, part: str | None) -> tuple[Json, Json]:
        """The ids follow from the run's, so an event that is sent again is the same event."""
        run_id = uuid.uuid5(uuid.NAMESPACE_URL, f"urn:lakana:run:{self.run.id}:{part or ''}")
        name = ".".join(filter(None, (self.run.repository, part or self.run.job)))
        return {"runId": str(run_id)}, {"namespace": self._namespace, "name": name}

    def _dataset(self, name: str) -> Json:
        entry = entries.lookup(self.scope.state, name)
        fields = [
            {
                "name": c.name,
                "type": c.type,
                **({"description": c.description} if c.description else {}),
            }
            for c in (entry.columns() if entry else ())
        ]
        facets = _facet("schema", fields=fields) if fields else {}
        return {
            "namespace": self._namespace,
            "name": entry.name if entry else name,
            "facets": facets,
        }

    def _output(self, task: Task, *, is_written: bool) -> Json:
        dataset = self._dataset(task.asset)
        fields = {
            column: {
                "inputFields": [
                    {"namespace": self._namespace, "name": table, "field": field}
                    for table, field in sorted(sources)
                ]
            }
            for column, sources in self.sources.get(task.asset, {}).items()
        }
        if fields:
            dataset["facets"] |= _facet("columnLineage", fields=fields)
        governed = {names.key(policy.table) for policy in self.scope.state.all(POLICIES)}
        if is_written and task.rows_written is not None and names.key(task.asset) not in governed:
            dataset["outputFacets"] = _facet("outputStatistics", rowCount=task.rows_written)
        return dataset


def _assertion(check: CheckResult) -> Json:
    return {
        "assertion": check.check,
        "name": check.name,
        "success": check.outcome is Outcome.PASSED,
        "severity": "error"
        if check.outcome is not Outcome.WARNED
        and check.on_failure in ("block", "keep", "quarantine")
        else "warn",
    }


def _facet(key: str, **fields: object) -> Json:
    version, name = _FACETS[key]
    url = f"{_SPEC}/facets/{version}/{name}.json#/$defs/{name}"
    return {key: {"_producer": _PRODUCER, "_schemaURL": url, **fields}}
