"""What a notification says of a check that measures one figure."""


def test_the_figures_are_sent_unless_anyone_has_a_policy_on_the_table(
    project, receiver, work, client
):
    checks = {"enough": {"row_count": {"min": 5}, "description": "A day's sales."}}
    project.asset("s.t", "FROM range(3) r(id)").build()
    project.asset("s.t", "FROM range(3) r(id)", checks=checks)
    project.config(jobs={"nightly": {"select": ["*"], "notify": {"webhook": "alerts"}}}).deploy()
    client.jobs.run(None, "nightly")
    work()
    client.principals.create("ana")
    client.policies.create_filter(None, "s.t", "id > 0", principal="ana")
    client.jobs.run(None, "nightly")
    work()
    said = {"name": "s.t/enough", "description": "A day's sales.", "note": "too few rows"}
    assert [each.json["check_details"] for each in receiver.received] == [
        [said | {"value": "3 rows", "expected": "at least 5"}],
        [said | {"value": None, "expected": None}],
    ]
