"""The weekly profile of demand and of its noise, as 168 hourly values from Monday 00:00."""

import numpy as np

from leaksim.estimators.arrays import Floats, Integers
from leaksim.monitoring.district.week import WEEK_H

_HOUR = np.arange(WEEK_H) % 24
_HOUR_AND_WEEKEND = _HOUR + 24 * (np.arange(WEEK_H) >= 120)
_HOUR_AND_DAY = np.arange(WEEK_H)
_HUBER_Z, _CAUCHY_Z = 2.0, 2.5
_TICKS_AN_HOUR = 12
_TINY = 1e-12
_EARLIER, _LATER = np.roll(np.arange(24), 1), np.roll(np.arange(24), -1)


def robust_weights(surprise: Floats) -> Floats:
    """Robust weights for errors of one size. Draws only add, so the low side sets the scale."""
    low, middle = np.quantile(surprise, [0.16, 0.5])
    z = (surprise - middle) / (middle - low + _TINY)
    return np.where(z > 0, 1 / (1 + (z / _CAUCHY_Z) ** 2), 1 / np.maximum(1, -z / _HUBER_Z))


def fit_profile(slots: Integers, flow: Floats, weights: Floats) -> Floats:
    """A daily cycle, plus what weekends add to it, plus what each day adds to that.

    Each addition is a ridge estimate whose penalty follows from how far such additions stand out
    of the noise at that time of day, so two weeks are enough and a weekly habit is still kept.
    """
    hours = _HOUR[slots]
    total = _sums(slots, weights, WEEK_H) + _TINY
    squares = _sums(slots, weights**2, WEEK_H) + _TINY
    means = _sums(slots, weights * flow, WEEK_H) / total
    scatter = _sums(hours, weights * (flow - means[slots]) ** 2, 24)
    freedom = _sums(_HOUR, np.maximum(total - squares / total, 0))
    noise = (_blend_hours(scatter) / (_blend_hours(freedom) + _TINY))[_HOUR] * squares

    seen = np.flatnonzero(np.bincount(hours))
    daily = _sums(_HOUR, total * means) / _sums(_HOUR, total)
    profile = np.interp(_HOUR, seen, daily[seen], period=24)
    for groups in (_HOUR_AND_WEEKEND, _HOUR_AND_DAY):
        mass = _sums(groups, total)
        added = _sums(groups, total * (means - profile)) / mass
        known = mass > 1e-6
        error = np.where(known, _sums(groups, noise) / mass**2, 0) + _TINY
        real = _blend_hours(_blend_hours((known * added**2 - error).reshape(-1, 24))).ravel()
        real = np.maximum(real, 0.1 * error)
        profile += (known * added * real / (real + error))[groups]
    return profile


def fit_noise_shape(slots: Integers, squared_errors: Floats, weights: Floats) -> Floats:
    """Relative standard deviation by hour. Weekends lean on weekdays until they have data."""
    groups = _HOUR_AND_WEEKEND[slots]
    sums, mass = (
        _blend_hours(_sums(groups, part, 48).reshape(2, 24))
        for part in (weights * squared_errors, weights)
    )
    overall = sums.sum() / (mass.sum() + _TINY) + _TINY
    by_hour = (sums.sum(0) + 0.1 * overall) / (mass.sum(0) + 0.1)
    lean = mass.sum() / 60 + _TINY
    shape = np.sqrt((sums + lean * by_hour) / (mass + lean)).ravel()[_HOUR_AND_WEEKEND]
    return np.clip(shape / np.exp(np.log(shape).mean()), 0.1, 10.0)


def mean_over(profile: Floats, middle_h: Floats, span_h: Floats) -> Floats:
    """The profile over intervals. Short ones follow a smooth curve with the same hourly means."""
    frequencies = np.fft.rfftfreq(WEEK_H)
    spectrum = np.fft.rfft(profile) / np.sinc(frequencies) * np.exp(-1j * np.pi * frequencies)
    spectrum[-1] /= 2
    curve = np.fft.irfft(spectrum, WEEK_H * _TICKS_AN_HOUR) * _TICKS_AN_HOUR
    position = middle_h * _TICKS_AN_HOUR
    tick = position.astype(np.int64)
    smooth = curve[tick] + (position - tick) * (curve.take(tick + 1, mode="wrap") - curve[tick])
    return np.where(span_h > 0.6, profile[middle_h.astype(np.int64)], smooth)


def aligned(fresh: Floats, old: Floats, shape: Floats) -> Floats:
    """`fresh` at the height and size of `old`, judged by the hours at which they agree."""
    basis = np.column_stack([np.ones(len(old)), (fresh + old) / 2])
    weights = 1 / shape
    for _ in range(3):
        fit = basis @ np.linalg.lstsq(basis * weights[:, None], (fresh - old) * weights)[0]
        misses = np.abs(fresh - old - fit) / shape
        weights = 1 / (shape * np.hypot(1, misses / (3 * np.median(misses) + _TINY)))
    return fresh - fit


def _sums(groups: Integers, values: Floats, count: int = 0) -> Floats:
    return np.bincount(groups, values, count).astype(float, copy=False)


def _blend_hours(by_hour: Floats) -> Floats:
    return 0.5 * by_hour + 0.25 * (by_hour[..., _EARLIER] + by_hour[..., _LATER])
