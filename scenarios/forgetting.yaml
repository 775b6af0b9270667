format: 1
description: One memory for all unknowns blames the meters for a new leak; a short one for losses alone finds it.
seed: 1
duration: 25 d
step: 5 min
strategy: non-homogeneous

tank: {area: 300 m2, height: 5 m}
pump: {flow: 150 m3/h, on_below: 2.5 m, off_above: 4.5 m}   # one speed
pressure: {high: 55 m, low: 35 m}

demand:
  mean: 70 m3/h
  daily: [0.8, 0.8, 1.2, 1.1, 1.2, 1]   # so even that a meter's error looks much like a loss
  randomness: {size: 3 %, correlation: 1 h}
background_loss: {high: 7 m3/h, low: 4.5 m3/h}

leaks:
  - {start: 21.2 d, flow: 25 m3/h}

sensors:
  inflow: {factor: 1.01, noise: 1 %}
  supply: {factor: 0.98, noise: 1 %}
  level: {noise: 5 mm}
