"""Run a study's jobs in several batches under one count of progress."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from leaksim.model.errors import InputError
from leaksim.model.scenario import Scenario, load_scenario
from leaksim.studies.parallel import Progress, run_many

MAX_SEEDS = 10_000

_Outcome = TypeVar("_Outcome")


@dataclass
class Batches:
    total: int
    workers: int | None
    scheduler: str | None
    progress: Progress | None
    done: int = 0

    def run(
        self, function: Callable[..., _Outcome], jobs: Sequence[tuple[Any, ...]]
    ) -> list[_Outcome]:
        return run_many(
            function, jobs, workers=self.workers, scheduler=self.scheduler, progress=self._count
        )

    def _count(self, _done: int, _total: int) -> None:
        self.done += 1
        if self.progress:
            self.progress(self.done, self.total)


def seeded_runs(scenario: Scenario, seeds: int) -> list[Scenario]:
    """The scenario with its own seed and those that follow."""
    if not 1 <= seeds <= MAX_SEEDS:
        raise InputError(f"seeds is {seeds}. Give a number from 1 to {MAX_SEEDS:,}.")
    return [load_scenario(scenario, scenario.seed + index) for index in range(seeds)]
