"""JSON files in which a nested key is null, or an array empty, on some days only."""

import json

DAYS = [
    {"id": 1, "who": {"name": "a", "age": None}, "lines": []},
    {"id": 2, "who": {"name": None, "age": 9}, "lines": [{"n": 1, "off": None}]},
    {"id": 3, "who": {"name": "c", "age": None}, "lines": []},
    {"id": 4, "who": {"name": None, "age": None}, "lines": [{"n": None, "off": True}]},
]


def test_nested_nulls_join_any_type_by_hand_and_in_a_load_asset(project, client):
    project.config(sources=["landing"])
    project.file("assets/s/loaded.yaml", "load: {from: landing}")
    for day in DAYS:
        name = f"landing/{day['id']}.json"
        project.file(name, json.dumps(day))
        assert project.build().status == "succeeded"
        client.tables.load(None, "s.by_hand", [project.path / name], mode="append")
    for table in ("s.loaded", "s.by_hand"):
        assert client.sql(f"SELECT id, who, lines FROM {table} ORDER BY id").to_pylist() == DAYS
