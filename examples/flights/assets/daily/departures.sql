/* lakana
description: Each flight that left, under its day in New York.
materialize: incremental
window:
  column: day
  every: day
  start: 2013-01-01
  timezone: America/New_York
  watch: {raw.flights: time_hour}
  batch: 366
checks:
  identified: {not_null: [carrier, flight, origin]}
*/
SELECT timezone('America/New_York', time_hour)::DATE AS day, carrier, flight, origin, dep_delay
FROM raw.flights
WHERE time_hour >= $start AND time_hour < $end AND dep_delay IS NOT NULL
