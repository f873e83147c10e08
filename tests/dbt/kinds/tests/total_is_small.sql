{{ config(fail_calc='sum(amount)::int', warn_if='>1', severity='warn') }}
select * from {{ ref('large') }}
