description: Forgets nothing until a likelihood-ratio test finds a change, and then only what changed.
forgetting: adaptive
