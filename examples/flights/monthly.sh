#!/usr/bin/env bash
# Loads a year of real flights a month at a time, keeps daily delays, and then corrects one flight.
source "$(dirname "$0")/setup.sh"

for name in weather airports airlines; do # the rest of the project reads these
  lakana table replace "raw.$name" "$name.csv" --null NA >/dev/null 2>progress.log
done

say "1. Each month's file arrives, and a run builds that month's days."
for month in $(seq -w 1 12); do
  awk -F, -v month="$month" 'NR == 1 || $2 == month + 0' flights.csv >"2013-$month.csv"
  lakana table append raw.flights "2013-$month.csv" --null NA
  next=$(printf '%d-%02d-01T12:00' $((2013 + 10#$month / 12)) $((10#$month % 12 + 1)))
  lakana build --select 'daily.*' --as-of "$next" >/dev/null 2>progress.log
done
show lakana table windows daily.delays

day="FROM daily.delays WHERE day = '2013-03-10' ORDER BY origin"
say "2. On 10 March, the day that the clocks went forward, a flight left an hour later than reported."
show lakana sql "$day"
awk -F, -v OFS=, '$3 == 10 && $6 != "NA" && !done++ { $6 += 60 } 1' 2013-03.csv >corrected.csv
mv corrected.csv 2013-03.csv
show lakana table replace raw.flights 2013-*.csv --null NA

say "3. Nothing tells Lakana which day changed. It builds that one again, in both tables."
show lakana run --select 'daily.*' --as-of 2014-01-01T12:00 2>progress.log
show lakana sql "SELECT table_name, window_start, window_end, row_count FROM system.windows
  WHERE run_id = (SELECT arg_max(run_id, created_at) FROM system.runs)"
show lakana sql "$day"

say "To go on from here: cd $work"
