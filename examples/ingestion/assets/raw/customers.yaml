description: The shop's customers, from its PostgreSQL database.
database: {secret: shop-db, table: public.customers}
materialize: incremental
unique_key: [id]
incremental_key: updated_at
lookback: 1h
checks: {named: {not_null: [name]}}
