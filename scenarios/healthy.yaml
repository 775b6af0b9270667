format: 1
description: Eight weeks with nothing wrong, through a power cut and a clock change. Does the monitor stay quiet?
seed: 2
timezone: Europe/Madrid
start: 2024-03-04                     # the clocks change on 31 March
duration: 56 d
step: 15 min

tank: {diameter: 22 m, height: 5 m}
pump:
  curve: [[0 L/s, 62 m], [25 L/s, 56 m], [45 L/s, 44 m], [60 L/s, 28 m]]
  lift: 42 m
  hours: 22:00-08:00                  # the cheap tariff
  on_below: 3.5 m
  off_above: 4.7 m
  reserve: 1.5 m                      # by day it starts only at this level
outages: [{start: 30 d, duration: 5 h}]
pressure: {high: 5 bar, low: 3.5 bar}

demand:
  mean: 15 L/s
  weekly: [1, 1, 1, 1, 1, 1.1, 1.05]
  season: {amplitude: 15 %}
  randomness: {size: 6 %, correlation: 2 h}
background_loss: {high: 1 L/s}

sensors:
  inflow: {factor: 0.985, noise: 0.5 %, unit: L/s}
  supply: {factor: 1.015, noise: 1 %, reading: total, pulse: 100 L}
  level: {noise: 4 mm, resolution: 1 mm}
