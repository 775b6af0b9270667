description: Forgets only the combination of unknowns that the current flows measure.
forgetting: directional
memory: 3 h
