-- The mean of the delays that meet a condition, in minutes.
CREATE MACRO mean_delay(delay, condition) AS round(avg(delay) FILTER (condition), 1);
