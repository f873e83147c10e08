vars: {max_wind_mph: 50}
given:
  raw.weather: |
    origin,year,month,day,hour,time_hour,wind_speed,precip
    JFK,2013,6,1,6,2013-06-01 10:00,12.34,0
    JFK,2013,6,1,7,2013-06-01 11:00,51,0.1
expect:
  - {day: 2013-06-01, hour: 6, wind_mph: 12.3, is_wet: false}
checks: {plausible_wind: warned}
