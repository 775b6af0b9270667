"""Run independent jobs on all cores, or on a Dask cluster."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    wait,
)
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

from leaksim.model.errors import InputError

CLUSTER_PATIENCE_S = 20.0
"""How long a scheduler may take to answer, and a cluster may stay without workers."""

Progress = Callable[[int, int], None]
_Outcome = TypeVar("_Outcome")
_JOBS_QUEUED_PER_WORKER = 4
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


@dataclass(frozen=True)
class _Pool:
    executor: Executor
    count_workers: Callable[[], int]


def run_many(
    function: Callable[..., _Outcome],
    jobs: Iterable[tuple[Any, ...]],
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    total: int | None = None,
) -> list[_Outcome]:
    """``[function(*job) for job in jobs]``, in that order wherever the jobs ran.

    Parameters
    ----------
    workers
        Processes on this machine; all cores by default. One worker, or one job, starts none.
    scheduler
        The address of a Dask scheduler. Jobs of a worker that is lost run again on another.
    progress
        Called with the number of jobs done and the total.
    total
        The number of jobs. With it, `jobs` is consumed only as workers become free.
    """
    if workers is not None and workers < 1:
        raise InputError(f"workers is {workers}. Give 1 or more, or leave it out for all cores.")
    if total is None:
        jobs = list(jobs)
        total = len(jobs)
    outcomes = {}
    for index, outcome in _as_finished(function, jobs, total, workers, scheduler):
        outcomes[index] = outcome
        if progress:
            progress(len(outcomes), total)
    return [outcomes[index] for index in range(total)]


def _as_finished(
    function: Callable[..., _Outcome],
    jobs: Iterable[tuple[Any, ...]],
    total: int,
    workers: int | None,
    scheduler: str | None,
) -> Iterator[tuple[int, _Outcome]]:
    from joblib import cpu_count

    processes = min(workers or cpu_count(), total)
    if scheduler is None and processes <= 1:
        yield from enumerate(function(*job) for job in jobs)
        return
    with _local_pool(processes) if scheduler is None else _cluster_pool(scheduler) as pool:
        waiting = enumerate(jobs)
        running: dict[Future[_Outcome], int] = {}
        while True:
            # A short queue keeps memory flat however many jobs there are.
            room = _JOBS_QUEUED_PER_WORKER * pool.count_workers() - len(running)
            for index, job in islice(waiting, max(room, 0)):
                running[pool.executor.submit(function, *job)] = index
            if not running:
                return
            for future in wait(running, timeout=1, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future.result()


@contextmanager
def _local_pool(processes: int) -> Iterator[_Pool]:
    from joblib.externals.loky import get_reusable_executor

    executor = get_reusable_executor(processes, env=_ONE_THREAD)
    try:
        yield _Pool(executor, lambda: processes)
    except BrokenExecutor:
        raise InputError(
            "A worker process was killed, most likely for lack of memory. Use fewer workers."
        ) from None
    except BaseException:
        executor.shutdown(kill_workers=True)
        raise


@contextmanager
def _cluster_pool(address: str) -> Iterator[_Pool]:
    # Not joblib's Dask back end: it scatters large arguments, which die with their worker.
    try:
        from distributed import Client, KilledWorker
        from distributed.comm import CommClosedError
    except ImportError:
        raise InputError("A scheduler needs Dask: pip install 'leaksim[cluster]'.") from None
    try:
        client = Client(address, timeout=CLUSTER_PATIENCE_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Give the address that "
            "`dask scheduler` prints, such as tcp://HOST:8786."
        ) from None

    def count_threads() -> int:
        try:
            return sum(client.nthreads().values())
        except OSError as error:  # told apart here from a job's own OSError
            raise CommClosedError from error

    def count_workers() -> int:
        deadline = time.monotonic() + CLUSTER_PATIENCE_S
        while not (threads := count_threads()):
            if time.monotonic() > deadline:
                raise InputError(
                    f"The cluster at {address} has no workers. Start some: dask worker {address}"
                )
            time.sleep(0.2)
        return threads

    with client:
        try:
            yield _Pool(client.get_executor(pure=False), count_workers)
        except KilledWorker:
            raise InputError(
                f"One job killed several workers at {address}. Give each worker more memory."
            ) from None
        except Exception as error:
            if client.status == "running" and not isinstance(
                error, CancelledError | CommClosedError
            ):
                raise
            raise InputError(f"Lost the Dask scheduler at {address}. Start it again.") from None
