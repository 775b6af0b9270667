description: Forgets nothing. Best while nothing changes, and slow once something does.
forgetting: none
