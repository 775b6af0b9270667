format: 1
description: A hole opens, a second leak follows, and the first is repaired. In US units.
seed: 4
timezone: America/Chicago
duration: 42 d
step: 5 min
units: us

tank: {diameter: 60 ft, height: 20 ft}
pump:
  curve: [[0 gpm, 220 ft], [400 gpm, 200 ft], [700 gpm, 160 ft], [950 gpm, 100 ft]]
  lift: 150 ft
  on_below: 11 ft
  off_above: 18 ft
pressure: {high: 75 psi, low: 55 psi}

demand:
  mean: 0.4 MGD
  randomness: {size: 5 %, correlation: 1 h}
background_loss: {high: 15 gpm}

leaks:
  - {start: 22.4 d, orifice: {diameter: 0.5 in}, repair: 35.5 d}
  - {start: 29.1 d, flow: 14 gpm}

sensors:
  inflow: {factor: 1.01, noise: 1 %, unit: gpm}
  supply: {factor: 1.03, noise: 1 %, unit: gpm}
  level: {noise: 0.15 in, resolution: 0.01 ft, unit: ft}

price: {per_m3: 1.1, currency: USD}
