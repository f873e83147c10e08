repo: flights
vars:
  max_wind_mph: 200
