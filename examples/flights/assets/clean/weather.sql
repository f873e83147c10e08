/* lakana
description: The weather at each of the three airports, hour by hour.
checks:
  # One reading says 1,048 mph.
  plausible_wind: {expect: "wind_mph IS NULL OR wind_mph <= $max_wind_mph", on_failure: quarantine}
  # Each airport has 1 a.m. twice on the night that the clocks go back.
  one_per_hour: {unique: [origin, day, hour], tolerate: 3}
*/
SELECT origin, make_date(year, month, day) AS day, hour, time_hour,
    round(wind_speed, 1) AS wind_mph, precip > 0 AS is_wet
FROM raw.weather
