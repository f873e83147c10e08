-- depends_on: {{ ref('large') }}
select count(*) as orders from raw.orders join dbt_ann.large using (id)
