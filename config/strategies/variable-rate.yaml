description: One memory, which shortens while the errors keep one sign.
forgetting: variable-rate
memory: 30 d
shortest_memory: 1 h
