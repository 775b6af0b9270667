format: 1
description: A joint opens over six weeks. A monitor that adapts must not learn it as normal.
seed: 3
duration: 70 d
step: 15 min

tank: {area: 400 m2, height: 5 m}
pump:
  flow: 220 m3/h
  on_below: 2.5 m
  off_above: 4.5 m
  speed: {lowest: 65 %, every: 3 h}
pressure: {high: 60 m, low: 42 m}

demand:
  mean: 100 m3/h
  randomness: {size: 5 %, correlation: 1 h}
background_loss: {high: 6 m3/h}

leaks:
  - start: 24 d
    growth: 42 d
    flow: 6 m3/h
    n1: 1.5                           # a split in plastic pipe widens under pressure

sensors:
  inflow: {factor: 0.99, noise: 1 %}
  supply: {factor: 1.02, noise: 1 %}
  level: {noise: 4 mm}
