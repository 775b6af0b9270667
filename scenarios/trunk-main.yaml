format: 1
description: A main with no tank and a meter at each end, an export, and a leak on either side of the far meter.
seed: 8
duration: 42 d
step: 15 min

demand:
  mean: 50 L/s
  randomness: {size: 4 %, correlation: 1 h}
export:
  mean: 12 L/s
  daily: industrial
  randomness: {size: 5 %, correlation: 2 h}
background_loss: {high: 1.5 L/s}

leaks:
  - {start: 23.4 d, flow: 1 L/s}
  - {start: 33.7 d, flow: 8 L/s, where: downstream}

sensors:
  inflow: {noise: 0.5 %, unit: L/s}
  supply: {factor: 1.02, noise: 0.5 %, unit: L/s}
  export: {noise: 0.5 %, unit: L/s}
