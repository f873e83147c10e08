select count(*) as rates from {{ ref('by_session') }}
