format: 1
description: Sensors freeze, spike and fall silent, and the logger stops. None of it is a leak.
seed: 6
duration: 35 d
step: 5 min

tank: {area: 300 m2, height: 5 m}
pump: {flow: 150 m3/h, on_below: 2.5 m, off_above: 4.5 m}
pressure: {high: 55 m, low: 35 m}

demand:
  mean: 70 m3/h
  randomness: {size: 5 %, correlation: 1 h}
background_loss: {high: 5 m3/h, low: 3 m3/h}

sensors:
  inflow:
    factor: 1.02
    noise: 1 %
    reading: instant
    faults: [{kind: dropout, start: 28.3 d, duration: 9 h}]
  supply:
    factor: 0.97
    noise: 1 %
    reading: instant
    missing: 0.2 %
    faults: [{kind: spikes, start: 25.5 d, duration: 6 h, size: 300 %, share: 15 %}]
  level:
    noise: 5 mm
    resolution: 1 mm
    faults: [{kind: freeze, start: 22.3 d, duration: 7 h}]
  gaps: [{start: 31.6 d, duration: 7 h}]
