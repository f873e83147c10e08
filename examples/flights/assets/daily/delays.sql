/* lakana
description: The delays at departure, in minutes, of each airport and day in New York.
materialize: incremental
# Its input has windows, so it is watched without being named.
window: {column: day, every: day, start: 2013-01-01, timezone: America/New_York, batch: 366}
checks:
  one_per_day: {unique: [day, origin]}
*/
SELECT day, origin, count(*) AS flights, sum(dep_delay)::BIGINT AS total_delay,
    max(dep_delay) AS worst_delay
FROM daily.departures
WHERE day >= $start_date AND day < $end_date
GROUP BY day, origin
