"""How every benchmark measures and prints."""

import time
from pathlib import Path

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


def best_seconds(job, repeats=5):
    """The least processor time of several runs, after one that warms caches and compiles."""
    job()
    times = []
    for _ in range(repeats):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return min(times)


def print_race(job, ours_s, peer, peer_s, target):
    """One line: both times, and our speed as a multiple of the peer's beside the target."""
    ratio = peer_s / ours_s
    verdict = "met" if ratio >= target else "MISSED"
    print(f"{job}: {ours_s:.4g} s; {peer} {peer_s:.4g} s; {ratio:.2f}x ({target:.3g}x {verdict})")
