format: 1
description: A pipe cracks after three quiet weeks. When is it found, and how big is it?
seed: 1
duration: 28 d
step: 5 min

tank: {area: 300 m2, height: 5 m}
pump:
  flow: 160 m3/h
  on_below: 2.5 m
  off_above: 4.5 m
  speed: {lowest: 65 %, every: 3 h}   # several flows tell the inflow meter's error from the loss
pressure: {high: 55 m, low: 35 m}

demand:
  mean: 70 m3/h
  daily: residential
  weekly: [1, 1, 1, 1, 1, 0.95, 0.9]
  randomness: {size: 5 %, correlation: 1 h}
background_loss: {high: 5 m3/h, low: 3 m3/h}

leaks:
  - start: 21.2 d
    flow: 4 m3/h                      # at high pressure

sensors:
  inflow: {factor: 1.02, noise: 1 %}  # true flow is the factor times the reading
  supply: {factor: 0.97, noise: 1 %}
  level: {noise: 5 mm, resolution: 1 mm}

price: {per_m3: 0.9, currency: EUR}
