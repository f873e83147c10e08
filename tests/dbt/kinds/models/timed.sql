{{ config(materialized='view', event_time='updated_at') }}
select id, updated_at from {{ source('raw', 'orders') }}
