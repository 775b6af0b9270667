description: One memory for meters and losses alike.
forgetting: exponential
memory: 12 h
