description: A long memory for the meters and a short one for the losses.
forgetting: exponential
memory:
  inflow_factor: 365 d
  supply_factor: 365 d
  loss_high: 12 h
  loss_low: 12 h
