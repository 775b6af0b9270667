format: 1
description: The supply meter wears and reads ever lower. It looks like a leak, but no water is lost.
seed: 5
duration: 56 d
step: 5 min

tank: {area: 300 m2, height: 5 m}
pump:
  flow: 160 m3/h
  on_below: 2.5 m
  off_above: 4.5 m
  speed: {lowest: 65 %, every: 3 h}
pressure: {high: 55 m, low: 35 m}

demand:
  mean: 70 m3/h
  randomness: {size: 5 %, correlation: 1 h}
background_loss: {high: 5 m3/h, low: 3 m3/h}

sensors:
  inflow: {factor: 1.02, noise: 1 %}
  supply:
    factor: 0.99
    noise: 1 %
    faults: [{kind: drift, start: 24 d, duration: 21 d, size: -6 %}]
  level: {noise: 5 mm}
