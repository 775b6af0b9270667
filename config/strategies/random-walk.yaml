description: A Kalman filter whose unknowns wander (P + Q).
forgetting: random-walk
drift: {factor: 0.02 %, loss: 0.5 %}   # the loss as a share of the mean flow
per: 1 d
