/* lakana
description: What each customer has ordered and paid.
checks: {one_per_customer: {unique: [id]}}
*/
SELECT c.id, c.name, sum(o.amount) AS ordered, coalesce(sum(p.cents), 0)::BIGINT * 0.01 AS paid
FROM raw.customers AS c
JOIN raw.orders AS o ON o.customer_id = c.id
LEFT JOIN (
    SELECT order_id, sum(charge.cents) AS cents FROM raw.payments GROUP BY ALL
) AS p ON p.order_id = o.id
GROUP BY ALL
