{{ config(materialized='incremental', incremental_strategy='microbatch', event_time='updated_at',
          batch_size='year', begin='2024-01-01', lookback=100) }}
select max(updated_at) as updated_at, count(*) as orders from {{ ref('timed') }} having count(*) > 0
