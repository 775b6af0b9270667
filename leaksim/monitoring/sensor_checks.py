"""Compiled checks that one sensor is alive, from its own readings alone."""

import math

from leaksim.estimators.arrays import Floats
from leaksim.estimators.compiled import compiled
from leaksim.model.units import DAY_S

# Verdicts. From DOUBTED on, the reading is not used.
SOUND, DOUBTED, FROZEN, SILENT, OVERFLOW, GAP = range(6)

# What a check writes for each row: the verdict, when the fault began, and how many earlier rows it
# also spoils. Then, if the row before was a spike, its height in usual changes and its excursion
# in the reading's unit; and last this row's change, in usual changes.
VERDICT, SINCE_S, SPOILED_ROWS, SPIKE, EXCURSION, CHANGE = range(6)
FINDINGS = 6

# A run of equal readings is doubted, then called frozen, as its log-probability falls to these.
_DOUBTED_LOG_ODDS, _FROZEN_LOG_ODDS = -9.0, -20.0
_SPIKE_CHANGES = 8.0
_SILENT_ROWS = 6
# A meter that never rests reads as good as zero below this share of its mean.
_NEARLY_ZERO = 0.02
# Waves and the lag of sensors last up to this long, so nothing shorter is an event.
SHORTEST_FAULT_S = 300.0
SHORTEST_SILENCE_S = 1800.0

(
    _LAST,
    _LAST_S,
    _BEFORE_LAST,
    _MISSING,
    _MISSING_ROWS,
    _MISSING_RUNS,
    _RUN,
    _RUN_SINCE_S,
    _RUN_FROZEN,
    _CHANGES,
    _RUNS,
    _REPEATS,
    _LONGEST_RUN,
    _FREEZES,
    _USUAL_CHANGE,
    _MOVES,
    _ZERO_RUNS,
    _HIGHEST,
    _MEAN,
) = range(19)
SENSOR_MEMORY = 19


@compiled
def check_sensor(
    time_s: Floats,
    values: Floats,
    may_rest_at_zero: bool,
    excuses_switches: bool,
    most_repeats: float,
    memory: Floats,
    verdicts: Floats,
) -> None:
    """Judge each reading against the sensor's own past.

    Equal readings are suspect only where they have been rare, which rounding or a steady pump
    changes. A sensor that repeats more than the share `most_repeats` is never called frozen.
    With `excuses_switches`, a pump that starts or stops for one reading has not spiked.
    """
    m = memory
    for t in range(len(values)):
        value = values[t]
        if math.isnan(value):
            m[_MISSING] += 1
            if m[_LAST_S] == 0:
                m[_LAST_S] = time_s[t]
            # A slower channel is missing on most rows as a matter of course.
            if m[_MISSING] >= max(
                _SILENT_ROWS, 3 * m[_MISSING_ROWS] / (m[_MISSING_RUNS] + 10)
            ) and (time_s[t] - m[_LAST_S] >= SHORTEST_SILENCE_S):
                verdicts[VERDICT, t], verdicts[SINCE_S, t] = SILENT, m[_LAST_S]
            continue
        if m[_MISSING] > 0:
            m[_MISSING_ROWS] += min(m[_MISSING], 60)
            m[_MISSING_RUNS] += 1
            m[_MISSING] = 0
        m[_LAST_S] = time_s[t]
        last = m[_LAST]
        if not may_rest_at_zero and abs(value) < _NEARLY_ZERO * m[_MEAN]:
            if value != 0 and time_s[t] - m[_RUN_SINCE_S] > DAY_S and last == 0:
                # It lives, at another scale: learn that afresh.
                m[_MEAN] = m[_HIGHEST] = m[_MOVES] = 0
            else:
                value = 0.0
        if value == last:
            m[_RUN] += 1
            zeros_are_usual = may_rest_at_zero or m[_ZERO_RUNS] * 2000 > m[_CHANGES] + 2000
            judged = m[_CHANGES] >= 20 if value != 0 else m[_CHANGES] >= 300 and not zeros_are_usual
            if judged and m[_REPEATS] <= most_repeats * (m[_REPEATS] + m[_CHANGES]):
                starts = (m[_RUNS] + 0.5) / (m[_CHANGES] + 1)
                continues = (m[_REPEATS] - m[_RUNS] + 2 * starts) / (m[_REPEATS] + 2)
                log_odds = math.log(starts) + (m[_RUN] - 1) * math.log(continues)
                if log_odds < _FROZEN_LOG_ODDS and m[_RUN] > max(4, 2 * m[_LONGEST_RUN]):
                    m[_RUN_FROZEN] = time_s[t] - m[_RUN_SINCE_S] >= SHORTEST_FAULT_S
                if log_odds < _DOUBTED_LOG_ODDS:
                    verdicts[VERDICT, t] = FROZEN if m[_RUN_FROZEN] else DOUBTED
                    verdicts[SINCE_S, t], verdicts[SPOILED_ROWS, t] = m[_RUN_SINCE_S], m[_RUN] - 1
            continue

        m[_FREEZES] += m[_RUN_FROZEN]
        if m[_RUN] > 0 and last == 0:
            m[_ZERO_RUNS] += 1
        elif m[_RUN] > 0 and (not m[_RUN_FROZEN] or m[_FREEZES] > 5):
            m[_RUNS] += 1
            m[_REPEATS] += m[_RUN]
            m[_LONGEST_RUN] = max(m[_LONGEST_RUN], m[_RUN])

        out, back = last - m[_BEFORE_LAST], last - value
        beside = min(abs(value), abs(m[_BEFORE_LAST]))
        if m[_MOVES] >= 20:
            # A meter's noise grows with its flow.
            usual = m[_USUAL_CHANGE] * max(1.0, beside / m[_MEAN])
            verdicts[CHANGE, t], height = abs(back) / usual, min(abs(out), abs(back))
            lone = m[_RUN] == 0 and out * back > 0 and height > 0.5 * max(abs(out), abs(back))
            if lone and height > _SPIKE_CHANGES * usual:
                touches_rest = min(beside, abs(last)) < 0.05 * m[_HIGHEST]
                switch = excuses_switches and touches_rest and abs(last) < 1.2 * m[_HIGHEST]
                verdicts[SPIKE, t] = 0.0 if switch else height / usual
                verdicts[EXCURSION, t] = (out + back) / 2
        if min(abs(value), abs(last)) > 0.05 * m[_HIGHEST]:
            m[_MOVES] += 1
            size = min(abs(value), abs(last), math.inf if m[_MOVES] < 20 else 10 * m[_MEAN])
            m[_MEAN] += (size - m[_MEAN]) / min(m[_MOVES], 500)
            # A running median, which switches and spikes do not inflate.
            pace = 1 + max(4 / m[_MOVES], 0.01)
            m[_USUAL_CHANGE] *= pace if abs(back) > m[_USUAL_CHANGE] else 1 / pace
            if m[_MOVES] == 1:
                m[_USUAL_CHANGE] = abs(back)
        m[_HIGHEST] = max(m[_HIGHEST], min(value, last, 10 * m[_MEAN]))
        m[_BEFORE_LAST], m[_LAST], m[_RUN_SINCE_S] = last, value, time_s[t]
        m[_RUN] = m[_RUN_FROZEN] = 0
        m[_CHANGES] += 1
