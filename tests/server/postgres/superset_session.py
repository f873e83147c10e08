"""Run by Superset's own Python: what a user does there, through the API that its pages call."""

import json
import sys

from flask_migrate import upgrade
from superset.app import create_app

app = create_app()
with app.app_context():
    from superset import appbuilder, db, security_manager

    upgrade()
    appbuilder.add_permissions(update_perms=True)
    security_manager.sync_role_definitions()
    role = security_manager.find_role("Admin")
    security_manager.add_user("admin", "a", "a", "admin@example.com", role, "admin")
    db.session.commit()

web = app.test_client()
web.post("/login/", data={"username": "admin", "password": "admin"})


def call(route, **body):
    answer = web.open(f"/api/v1/{route}", method="POST" if body else "GET", json=body or None)
    assert answer.status_code < 300, (route, answer.text)
    return answer.json


call("database/test_connection/", sqlalchemy_uri=sys.argv[1])
lake = call("database/", database_name="lake", sqlalchemy_uri=sys.argv[1])["id"]
dataset = call("dataset/", database=lake, schema="raw", table_name="orders")["id"]
total = {"expressionType": "SIMPLE", "column": {"column_name": "price"}, "aggregate": "SUM"}
month = {"columnType": "BASE_AXIS", "sqlExpression": "day", "label": "day", "timeGrain": "P1M"}
chart = {
    "columns": [month],
    "metrics": [{**total, "label": "total"}],
    "filters": [{"col": "day", "op": "TEMPORAL_RANGE", "val": "2026-01-03 : 2027-01-01"}],
}
seen = {
    "schemas": call(f"database/{lake}/schemas/")["result"],
    "tables": call(f"database/{lake}/tables/?q=(schema_name:raw)")["result"],
    "table": call(f"database/{lake}/table_metadata/?name=orders&schema=raw"),
    "lab": call("sqllab/execute/", database_id=lake, schema="raw", sql="SELECT email FROM people"),
    "chart": call("chart/data", datasource={"id": dataset, "type": "table"}, queries=[chart]),
}
print(json.dumps(seen))
