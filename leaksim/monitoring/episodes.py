"""Row-by-row verdicts on a sensor, gathered into one event for each happening."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from leaksim.estimators.arrays import Floats
from leaksim.model.channels import Role
from leaksim.model.events import Event
from leaksim.model.units import DAY_S, HOUR_S
from leaksim.monitoring import sensor_checks as checks

_SPIKING = -1
_FAULTS: dict[int, Literal["frozen", "spiking", "silent", "gap"]] = {
    _SPIKING: "spiking",
    checks.FROZEN: "frozen",
    checks.SILENT: "silent",
    checks.GAP: "gap",
}
# A fault that returns this soon is the same happening.
_RELAPSE_S = HOUR_S
# Spikes belong together within a day, or this many rows if that is less.
_SPIKING_ROWS = 300
# They are an event once their heights, in usual changes, add up to this.
_SPIKING_HEIGHT = 24.0


@dataclass
class Episodes:
    """One sensor's faults so far, each a list: verdict, onset, raised, ended and a running sum."""

    records: list[list] = field(default_factory=list)
    verdict: int = checks.SOUND
    first_s: float = 0.0
    rows: int = 0

    def add(self, time_s: Floats, findings: Floats, spilled_m3: Floats | None) -> None:
        verdicts = findings[checks.VERDICT]
        self.first_s = self.first_s if self.rows else float(time_s[0])
        edges = (np.diff(verdicts, prepend=self.verdict) != 0) | (verdicts == checks.GAP)
        busy = edges | (findings[checks.SPIKE] > 0)
        if spilled_m3 is not None:
            busy |= spilled_m3 != 0
        for row in np.flatnonzero(busy):
            now_s = float(time_s[row])
            if edges[row]:
                self._turn(int(verdicts[row]), float(findings[checks.SINCE_S, row]), now_s)
            if findings[checks.SPIKE, row]:
                quiet_s = self._quiet_s(now_s, self.rows + int(row) + 1)
                self._spike(float(findings[checks.SPIKE, row]), now_s, quiet_s)
            if spilled_m3 is not None and (spill := self._latest(checks.OVERFLOW)):
                spill[4] += float(spilled_m3[row])
        self.rows += len(time_s)

    def events(self, role: Role, column: str, now_s: float) -> list[Event]:
        events = []
        for verdict, onset_s, raised_s, ended_s, total in self.records:
            times = {"onset_s": onset_s, "raised_s": raised_s, "ended_s": ended_s}
            if verdict == checks.OVERFLOW:
                events.append(Event(kind="overflow", volume_m3=max(total, 0), **times))
            elif raised_s is not None:
                if verdict == _SPIKING and now_s - ended_s <= self._quiet_s(now_s, self.rows):
                    times["ended_s"] = None
                fault = _FAULTS[verdict]
                events.append(
                    Event(kind="sensor", channel=role, column=column, fault=fault, **times)
                )
        return events

    def _quiet_s(self, now_s: float, rows: int) -> float:
        return min(DAY_S, _SPIKING_ROWS * (now_s - self.first_s) / rows)

    def _latest(self, verdict: int) -> list | None:
        return next((record for record in reversed(self.records) if record[0] == verdict), None)

    def _turn(self, verdict: int, since_s: float, now_s: float) -> None:
        if ending := self._latest(self.verdict) if self.verdict > checks.DOUBTED else None:
            ending[3] = ending[3] or now_s
        self.verdict = verdict
        if verdict > checks.DOUBTED:
            # A gap is known only once it is over.
            ended_s = now_s if verdict == checks.GAP else None
            earlier = self._latest(verdict)
            if earlier and since_s - earlier[3] < _RELAPSE_S:
                earlier[3] = ended_s
            else:
                self.records.append([verdict, since_s, now_s, ended_s, 0.0])

    def _spike(self, height: float, now_s: float, quiet_s: float) -> None:
        record = self._latest(_SPIKING)
        if record is None or now_s - record[3] > quiet_s:
            if record is not None and record[2] is None:
                self.records.remove(record)
            self.records.append(record := [_SPIKING, now_s, None, now_s, 0.0])
        record[3] = now_s
        record[4] += height
        if record[2] is None and record[4] >= _SPIKING_HEIGHT:
            record[2] = now_s
