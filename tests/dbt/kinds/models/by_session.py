def model(dbt, session):
    dbt.ref("rates")
    return session.table("dbt_ann.rates")
