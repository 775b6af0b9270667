format: 1
description: A gravity inlet cannot shut, so the tank spills on quiet Sundays. Spill is no leak.
seed: 7
duration: 28 d
step: 5 min

tank:
  table: [[0 m, 0 m3], [1 m, 80 m3], [2 m, 200 m3], [4 m, 500 m3]]
  height: 4 m
  initial_level: 3.2 m
float_valve: {flow: 110 m3/h, open_below: 2.6 m, shut_above: 4.22 m}

demand:
  mean: 60 m3/h
  weekly: [1, 1, 1, 1, 1, 1, 0.15]    # a factory town that rests on Sunday
  randomness: {size: 5 %, correlation: 1 h}
background_loss: {high: 2 m3/h}

sensors:
  inflow: {factor: 1.01, noise: 0.5 %}
  supply: {factor: 0.98, noise: 1 %}
  level: {noise: 3 mm}
