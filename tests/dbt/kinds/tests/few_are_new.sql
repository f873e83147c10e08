{{ config(warn_if='>10', error_if='>20') }}
select * from {{ ref('seen') }} join {{ ref('current_orders') }} using (id)
