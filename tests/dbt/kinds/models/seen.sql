{{ config(materialized='incremental', unique_key='id') }}
select id from {{ source('raw', 'orders') }}
{% if is_incremental() and execute %} where id not in (select id from {{ this }}) {% endif %}
