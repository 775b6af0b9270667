description: A forgetting matrix D written out in full, here coupling the two losses.
forgetting: matrix
per: 1 h
matrix:   # on inflow factor, supply factor, loss at high pressure, loss at low pressure
  - [1.0001, 0, 0, 0]
  - [0, 1.0001, 0, 0]
  - [0, 0, 1.03, 0.02]
  - [0, 0, 0.02, 1.03]
