{{ config(materialized='incremental', incremental_strategy='delete+insert', unique_key='day') }}
select updated_at::date as day, status, sum(cents)::bigint as cents
from {{ source('raw', 'orders') }}
{% if is_incremental() %} where updated_at >= (select max(day) from {{ this }}) {% endif %}
group by all
