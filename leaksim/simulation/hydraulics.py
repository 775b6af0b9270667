"""What happens in the zone, as SimPy processes. The integrator fills the time between them."""

import math
from collections.abc import Generator, Iterator

import numpy as np
import simpy

from leaksim.estimators.arrays import Floats
from leaksim.model.errors import InputError
from leaksim.model.scenario import Scenario, spoken_duration
from leaksim.model.scenario_outflow import Draw, Intermittence, Leak, RandomDraws
from leaksim.model.scenario_supply import Period, VariableSpeed
from leaksim.model.units import DAY_S
from leaksim.simulation import integrator as at
from leaksim.simulation.clock import Minutes, minutes_of_week
from leaksim.simulation.demand import demand_m3h
from leaksim.simulation.inlet import inlet_corners, longest_substep_s, tariff_changes
from leaksim.simulation.randomness import stream

MAX_EVENTS_A_DAY = 5000
_EVENT_ALLOWANCE = 20_000

_Process = Generator[simpy.Event, None, None]


class Zone:
    """One run of a scenario's hydraulics. `record` holds what flowed; see the integrator."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.env = simpy.Environment()
        self.state = _initial_state(scenario)
        self.losses = _loss_table(scenario)
        self.record = np.zeros((at.FIRST_LOSS + len(self.losses), scenario.rows))
        self.switches_s: list[int] = []
        """When the pump was switched on, off, on again and so forth."""
        self._pump_on = False
        self._in_hours = True
        self._speed = 1.0
        self._outages = 0
        self._stops_m3 = _stop_volumes_m3(scenario)

    def run(self) -> "Zone":
        minutes = minutes_of_week(self.scenario)
        processes = list(self._happenings(minutes))
        for process in processes:
            self.env.process(process)
        demands_m3h = [demand_m3h(self.scenario, part, minutes) for part in ("demand", "export")]
        self.env.run(self.env.process(self._flow(*demands_m3h)))
        for process in processes:
            process.close()  # or their hold on the record would last until the next collection
        return self

    def _happenings(self, minutes: Minutes) -> Iterator[_Process]:
        scenario, pump = self.scenario, self.scenario.pump
        yield from map(self._outage, scenario.outages)
        for leak, loss in zip(scenario.leaks, self.losses[1:], strict=True):
            yield self._leak(leak, loss)
            if leak.intermittent:
                yield self._pulse(leak, leak.intermittent, loss)
        for part, entry in (("demand", at.DRAWN), ("export", at.DRAWN_EXPORT)):
            if demand := getattr(scenario, part):
                yield from (self._draw(draw, entry) for draw in demand.draws)
                for index, user in enumerate(demand.random_draws):
                    yield self._irregular_user(user, entry, f"{part} user {index}")
        if pump and pump.hours:
            yield self._tariff(*tariff_changes(pump, minutes))
        if pump and pump.speed and pump.speed.follows == "random":
            yield self._drive(pump.speed)

    def _until(self, time_s: float) -> simpy.Event:
        return self.env.timeout(round(time_s) - self.env.now)

    def _flow(self, demand: Floats, export: Floats) -> _Process:
        """Integrate up to each next event, once all that are due now have had their turn."""
        env, step_s = self.env, round(self.scenario.step_s)
        end_s = self.scenario.rows * step_s
        corners = inlet_corners(self.scenario)
        fixed = (step_s, longest_substep_s(corners), self.state, corners, self.losses)
        events = 0
        while env.now < end_s:
            now_s = reached_s = int(env.now)
            if env.peek() > now_s:
                self._control_inlet()
                until_s = int(min(env.peek(), end_s))
                reached_s = at.advance(now_s, until_s, *fixed, demand, export, self.record)
                events += 1
                _refuse_chatter(events, reached_s, self.scenario.name)
            yield self._until(reached_s)

    def _control_inlet(self) -> None:
        state = self.state
        if self.scenario.pump:
            start_m3, stop_m3 = self._stops_m3[self._in_hours]
            on = state[at.STORED] < stop_m3 if self._pump_on else state[at.STORED] <= start_m3
            self._pump_on = bool(on)
            if self._pump_on != len(self.switches_s) % 2:
                self.switches_s.append(int(self.env.now))
            state[at.STOP_BELOW] = -math.inf if on else start_m3
            state[at.STOP_ABOVE] = stop_m3 if on else math.inf
        flowing = not self._outages and (self._pump_on or not self.scenario.pump)
        state[at.OPENING] = self._speed * flowing

    def _tariff(self, times_s: list[int], in_hours: list[bool]) -> _Process:
        for time_s, cheap in zip(times_s, in_hours, strict=True):
            yield self._until(time_s)
            self._in_hours = self._pump_on = cheap

    def _drive(self, speed: VariableSpeed) -> _Process:
        rng = stream(self.scenario.seed, "speed")
        while True:
            self._speed = rng.uniform(speed.lowest, 1)
            yield self.env.timeout(round(speed.every_s))

    def _outage(self, outage: Period) -> _Process:
        yield self._until(outage.start_s)
        self._outages += 1
        yield self._until(outage.start_s + outage.duration_s)
        self._outages -= 1

    def _draw(self, draw: Draw, entry: int) -> _Process:
        yield self._until(draw.start_s)
        yield from self._drawing(entry, draw.flow_m3h, draw.duration_s)

    def _irregular_user(self, user: RandomDraws, entry: int, purpose: str) -> _Process:
        rng = stream(self.scenario.seed, purpose)
        while True:
            yield self.env.timeout(round(rng.exponential(user.pause_s)))
            yield from self._drawing(entry, user.flow_m3h, rng.exponential(user.duration_s))

    def _drawing(self, entry: int, flow_m3h: float, duration_s: float) -> _Process:
        self.state[entry] += flow_m3h
        yield self.env.timeout(round(duration_s))
        self.state[entry] = max(self.state[entry] - flow_m3h, 0.0)

    def _leak(self, leak: Leak, loss: Floats) -> _Process:
        full_m3h = leak.flow_m3h or 0.0
        if leak.orifice:
            full_m3h = leak.orifice.flow_m3h(self.scenario.pressure.high_m)
        repair_s = self.scenario.duration_s + 1 if leak.repair_s is None else leak.repair_s
        yield self._until(leak.start_s)
        loss[at.RUNNING] = 1
        if growth_s := round(leak.growth_s):
            loss[at.GROWTH] = full_m3h / growth_s
            loss[at.FLOW] = -loss[at.GROWTH] * self.env.now
            yield self._until(min(self.env.now + growth_s, repair_s))
        loss[at.FLOW], loss[at.GROWTH] = full_m3h, 0
        yield self._until(repair_s)
        loss[at.FLOW] = 0

    def _pulse(self, leak: Leak, rhythm: Intermittence, loss: Floats) -> _Process:
        yield self._until(leak.start_s)
        while self.env.now < (leak.repair_s or math.inf):
            yield self.env.timeout(round(rhythm.runs_s))
            loss[at.RUNNING] = 0
            yield self.env.timeout(round(rhythm.pauses_s))
            loss[at.RUNNING] = 1


def _exponent(leak: Leak, scenario: Scenario) -> float:
    return leak.n1 or (0.5 if leak.orifice else scenario.pressure.n1)


def _initial_state(scenario: Scenario) -> Floats:
    state = np.zeros(at.ZONE_SIZE)
    state[[at.STOP_BELOW, at.STOP_ABOVE]] = -math.inf, math.inf
    state[[at.HIGH_HEAD, at.LOW_HEAD]] = scenario.pressure.high_m, scenario.pressure.low_m
    if tank := scenario.tank:
        levels_m = [tank.start_level_m, tank.floor_m, tank.height_m]
        state[[at.STORED, at.EMPTY, at.FULL]] = tank.volume_m3(levels_m)
    return state


def _loss_table(scenario: Scenario) -> Floats:
    """The background loss, then each leak before it starts."""
    background, pressure = scenario.background_loss, scenario.pressure
    losses = np.zeros((1 + len(scenario.leaks), at.LOSS_SIZE))
    losses[:, at.EXPONENT] = pressure.n1, *(_exponent(one, scenario) for one in scenario.leaks)
    losses[:, at.LOW_RATIO] = (pressure.low_m / pressure.high_m) ** losses[:, at.EXPONENT]
    losses[1:, at.DOWNSTREAM] = [leak.where == "downstream" for leak in scenario.leaks]
    losses[0, [at.FLOW, at.RUNNING]] = background.high_m3h, 1
    if background.low_m3h is not None and background.high_m3h:
        losses[0, at.LOW_RATIO] = background.low_m3h / background.high_m3h
    return losses


def _stop_volumes_m3(scenario: Scenario) -> dict[bool, list[float]]:
    """The volumes that start and stop the pump, within its hours (True) and outside them."""
    pump, tank = scenario.pump, scenario.tank
    if not (pump and tank):
        return {}
    reserve_m = -math.inf if pump.reserve_m is None else pump.reserve_m
    return {
        True: tank.volume_m3([pump.on_below_m, pump.off_above_m]).tolist(),
        False: tank.volume_m3([reserve_m, pump.on_below_m]).tolist(),
    }


def _refuse_chatter(events: int, time_s: int, name: str) -> None:
    if events > _EVENT_ALLOWANCE + MAX_EVENTS_A_DAY * time_s // DAY_S:
        raise InputError(
            f"{name}: {events:,} switches in the first {spoken_duration(time_s)} are over the "
            f"limit of {MAX_EVENTS_A_DAY:,} a day. Check the tank's size and the pump's levels, "
            "or let intermittent leaks and draws last longer."
        )
