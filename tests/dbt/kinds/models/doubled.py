def model(dbt, session):
    dbt.config(materialized="table")
    return dbt.ref("large").project("id, amount * 2 AS amount")
