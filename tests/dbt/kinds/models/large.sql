select id, cents / 100 as amount, '{{ target.name }}' as made_in from {{ source('raw', 'orders') }}
where cents >= {{ var('least') }} and status = '{{ var("wanted") }}'
