#!/usr/bin/env bash
# Builds this project on a year of real flights, then shows a bad load being stopped.
source "$(dirname "$0")/setup.sh"

say "1. Load every flight that left New York in 2013 (nycflights13, CC0)."
for name in flights weather airports airlines; do
  show lakana table replace "raw.$name" "$name.csv" --null NA
done

say "2. Build three tables. Their checks find real faults in the data."
show lakana build --exclude 'daily.*' 2>progress.log
show lakana check rows last clean.weather/plausible_wind
show lakana sql "FROM reports.airline_delays ORDER BY flights DESC LIMIT 3"

say "3. Run six more times, as on six nights, so the usual volume is known."
for _ in 1 2 3 4 5 6; do
  lakana run --select clean.flights >/dev/null 2>progress.log
done

say "4. Tonight the file arrives cut in half. Every row in it is valid."
head -n 168389 flights.csv >half.csv
show lakana table replace raw.flights half.csv --null NA
if show lakana run --select clean.flights --downstream 2>progress.log; then
  echo "That run should have failed." >&2
  exit 1
fi

say "5. Nobody saw the bad data: the published table is still whole."
show lakana sql "SELECT count(*) AS flights FROM clean.flights"

say "6. Every check's result is kept in a table, too."
show lakana sql "SELECT table_name, check_name, outcome, count(*) AS runs
  FROM system.check_results GROUP BY ALL ORDER BY ALL"

say "To go on from here: cd $work"
