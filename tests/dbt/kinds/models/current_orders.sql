select order_versions.id, dbt_valid_from, dbt_scd_id, amount
from {{ ref('order_versions') }} left join {{ ref('doubled') }} using (id)
where dbt_valid_to is null
