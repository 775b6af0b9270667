description: The plain regression on level differences, as a baseline.
forgetting: exponential
memory:
  inflow_factor: 365 d
  supply_factor: 365 d
  loss_high: 12 h
  loss_low: 12 h
volume_state: false
