/* lakana
description: Each airline's mean delay at departure, in minutes, in dry and in wet hours.
*/
SELECT airlines.name AS airline, count(*) AS flights,
    mean_delay(dep_delay, NOT is_wet) AS delay_when_dry,
    mean_delay(dep_delay, is_wet) AS delay_when_wet
FROM clean.flights
JOIN raw.airlines USING (carrier)
LEFT JOIN clean.weather USING (origin, time_hour)
GROUP BY airline
