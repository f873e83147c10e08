description: A flight in an hour with no reading counts, but is in neither mean.
given:
  raw.airlines: [{carrier: XX, name: Example Air}]
  clean.weather: |
    origin,time_hour,is_wet
    JFK,2013-06-01 10:00,false
    JFK,2013-06-01 11:00,true
  clean.flights: |
    carrier,origin,time_hour,dep_delay
    XX,JFK,2013-06-01 10:00,2
    XX,JFK,2013-06-01 10:00,5
    XX,JFK,2013-06-01 11:00,40
    XX,JFK,2013-06-01 12:00,900
expect:
  - {airline: Example Air, flights: 4, delay_when_dry: 3.5, delay_when_wet: 40}
