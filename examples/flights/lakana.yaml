repo: flights
vars:
  max_wind_mph: 200
defaults: {refresh: auto}
