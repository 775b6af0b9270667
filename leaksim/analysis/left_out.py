"""The periods that the fit leaves out, each with its reason."""

import numpy as np

from leaksim.analysis.findings import TrimmedPeriod
from leaksim.analysis.ledger import planned_work
from leaksim.analysis.regression import Fit
from leaksim.analysis.screen import Screened
from leaksim.analysis.sequences import covered, outages, spans
from leaksim.estimators.arrays import Flags
from leaksim.model.site import Site


def trimmed_periods(
    fit: Fit, screened: Screened, site: Site, refuted: Flags
) -> list[TrimmedPeriod]:
    """Every stretch that the fit leaves out, under its first reason."""
    design, kept = fit.regression.design, fit.regression.kept
    ledger = design.ledger
    outlying = design.blocks.spans[~kept if kept is not None else slice(0)]
    reasons = {
        "planned work": planned_work(ledger.time_s, site),
        "overflow": screened.overflow,
        "frozen reading": np.any(screened.frozen, axis=0),
        "no sound flow reading": ~ledger.metered & (ledger.hours > 0),
        "no sound level reading": outages(ledger.cumulative_m3),
        "jump in the balance": screened.jumps | refuted,
        "outlier of the trimmed fit": covered(outlying, len(ledger)),
    }
    periods, listed = [], np.zeros(len(ledger), bool)
    for reason, rows in reasons.items():
        times_s = ledger.time_s[np.maximum(spans(rows & ~listed) - 1, 0)]
        periods += [TrimmedPeriod(start_s, end_s, reason) for start_s, end_s in times_s.tolist()]
        listed |= rows
    return sorted(periods, key=lambda period: period.start_s)
