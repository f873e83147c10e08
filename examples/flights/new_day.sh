#!/usr/bin/env bash
# Builds the reports on all but the last day of 2013, and then takes that day through to them.
source "$(dirname "$0")/setup.sh"

say "1. Load and build the flights up to 30 December."
for name in weather airports airlines; do
  lakana table replace "raw.$name" "$name.csv" --null NA >/dev/null 2>progress.log
done
awk -F, 'NR == 1 || !($2 == 12 && $3 == 31)' flights.csv >earlier.csv
awk -F, 'NR == 1 || ($2 == 12 && $3 == 31)' flights.csv >2013-12-31.csv
show lakana table replace raw.flights earlier.csv --null NA
show lakana build --exclude 'daily.*' 2>progress.log

say "2. The report is plain SQL, with no key and no filter for new rows."
show lakana table explain reports.airline_delays

say "3. A new day arrives. Only its flights are read, and the result is compared with a full build."
show lakana table append raw.flights 2013-12-31.csv --null NA
show lakana run --exclude 'daily.*' --verify-refresh 2>progress.log
show lakana sql "FROM reports.airline_delays ORDER BY flights DESC LIMIT 3"

say "To go on from here: cd $work"
