kinds:
  target: dev
  outputs:
    dev: {type: duckdb, path: warehouse.duckdb, schema: dbt_ann, threads: 1, settings: {TimeZone: UTC}}
