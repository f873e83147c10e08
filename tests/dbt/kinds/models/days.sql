{{ dbt.date_spine('day', "date '2024-01-01'", "least(current_date, date '2024-01-04')") }}
