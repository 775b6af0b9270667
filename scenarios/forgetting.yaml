format: 1
description: One memory for all unknowns blames the meters for a new leak; a short one for losses alone finds it.
seed: 10
duration: 28 d
step: 5 min
strategy: non-homogeneous

tank: {area: 300 m2, height: 5 m}
pump: {flow: 150 m3/h, on_below: 2.5 m, off_above: 4.5 m}   # one speed
pressure: {high: 55 m, low: 35 m}

demand:
  mean: 70 m3/h
  randomness: {size: 5 %, correlation: 1 h}
background_loss: {high: 5 m3/h, low: 3 m3/h}

leaks:
  - {start: 21.2 d, flow: 10 m3/h}

sensors:
  inflow: {factor: 1.02, noise: 1 %}
  supply: {factor: 0.97, noise: 1 %}
  level: {noise: 5 mm}
