format: 1
description: A district with an inlet meter and nothing else. A leak must be told from its customers.
seed: 9
timezone: Europe/London
duration: 49 d
step: 15 min
units: uk

demand:
  mean: 14 L/s
  weekend: [0.6, 0.35, 0.28, 0.5, 1.3, 1.7, 1.45, 1.2, 1.15, 1.35, 1.3, 0.95]   # every two hours
  season: {amplitude: 10 %}
  randomness:
    - {size: 6 %, correlation: 45 min}
    - {size: 3 %, correlation: 2 d}   # weather
background_loss: {high: 1.5 L/s}

leaks:
  - {start: 38.4 d, flow: 1.5 L/s, where: downstream}

sensors:
  inflow: {noise: 1 %, resolution: 0.01 L/s, unit: L/s}
