"""Timings beside the peers, and accuracy studies. Run one with ``python -m benchmarks.NAME``."""

import os

# Every peer gets one thread, as leaksim does. This must precede the import of numpy.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"):
    os.environ.setdefault(variable, "1")
