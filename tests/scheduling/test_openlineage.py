"""OpenLineage events, held against the classes that its client generates from its JSON Schema."""

import json

import attr
from openlineage.client import event_v2 as ol
from openlineage.client import facet_v2 as facets
from openlineage.client.serde import Serde

quality = facets.data_quality_assertions_dataset
FACETS = {
    "parent": facets.parent_run.ParentRunFacet,
    "jobType": facets.job_type_job.JobTypeJobFacet,
    "schema": facets.schema_dataset.SchemaDatasetFacet,
    "columnLineage": facets.column_lineage_dataset.ColumnLineageDatasetFacet,
    "outputStatistics": facets.output_statistics_output_dataset.OutputStatisticsOutputDatasetFacet,
    "dataQualityAssertions": quality.DataQualityAssertionsDatasetFacet,
}


def check_against_the_client(event):
    datasets = {
        key: [kind(**each) for each in event.get(key, ())]
        for key, kind in (("inputs", ol.InputDataset), ("outputs", ol.OutputDataset))
    }
    built = ol.RunEvent(
        eventTime=event["eventTime"],
        producer=event["producer"],
        eventType=ol.RunState(event["eventType"]),
        run=ol.Run(**event["run"]),
        job=ol.Job(**event["job"]),
        **datasets,
    )
    assert Serde.to_dict(built).keys() >= event.keys()
    assert built.schemaURL == event["schemaURL"]
    for part in (event["run"], event["job"], *event.get("inputs", ()), *event.get("outputs", ())):
        for group in ("facets", "inputFacets", "outputFacets"):
            for name, facet in part.get(group, {}).items():
                made = FACETS[name](**{k: v for k, v in facet.items() if not k.startswith("_")})
                assert attr.asdict(made)["_schemaURL"] == facet["_schemaURL"]


def test_a_run_is_sent_with_schemas_column_lineage_and_checks(project, receiver, cli, work, clock):
    secret = json.dumps({"url": receiver.url, "api_key": "k3y"})
    cli.json("secret", "create", "marquez", "--values-stdin", stdin=secret)
    project.config(lineage={"openlineage": "marquez"}).asset(
        "s.a", "SELECT 1 AS id, 'row-data' AS t"
    )
    project.asset("s.b", "SELECT id * 2 AS twice FROM s.a").check(
        "s.b/even", "FROM s.b WHERE twice = 1"
    )
    project.asset("s.c", "FROM s.a").check("s.c/empty", "FROM s.c")
    receiver.status = 503
    run = project.build()
    assert receiver.received == []
    work()
    assert cli.json("runs", "show", run.id).notifications[0].state == "retrying"
    refused, receiver.received, receiver.status = receiver.received, [], 200
    clock.skip(minutes=1)
    work()

    events = [each.json for each in receiver.received]
    assert events[0] == refused[0].json
    assert receiver.received[0].headers["Authorization"] == "Bearer k3y"
    for event in events:
        check_against_the_client(event)
    ends = {each["job"]["name"]: each for each in events}
    assert len(events) == 2 * len(ends)
    assert {name: each["eventType"] for name, each in ends.items()} == {
        **dict.fromkeys(["shop.s.a", "shop.s.b", "shop.s.b.checks"], "COMPLETE"),
        **dict.fromkeys(["shop", "shop.s.c", "shop.s.c.checks"], "FAIL"),
    }
    (output,), (source,) = ends["shop.s.b"]["outputs"], ends["shop.s.b"]["inputs"]
    assert [field["name"] for field in source["facets"]["schema"]["fields"]] == ["id", "t"]
    assert output["facets"]["columnLineage"]["fields"] == {
        "twice": {"inputFields": [{"namespace": "lakana://dev", "name": "s.a", "field": "id"}]}
    }
    (checked,) = ends["shop.s.c.checks"]["inputs"]
    (found,) = checked["inputFacets"]["dataQualityAssertions"]["assertions"]
    assert attr.asdict(quality.Assertion(**found))["success"] is False
    assert "row-data" not in str(events)
