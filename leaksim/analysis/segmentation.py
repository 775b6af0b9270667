"""Learn the noise and find the changes in turn, since each hides in the other."""

from dataclasses import dataclass

import numpy as np

from leaksim.analysis.blocks import Blocks
from leaksim.analysis.findings import LassoPath
from leaksim.analysis.lasso import lasso_changes
from leaksim.analysis.ledger import INFLOW, SUPPLY, Ledger
from leaksim.analysis.noise import Covariance, excess_variance, fit_variances
from leaksim.analysis.regression import Change, Design, Fit, Regression, Target
from leaksim.analysis.screen import Screened
from leaksim.analysis.search import EDGE_ROWS, refine
from leaksim.estimators.arrays import Floats
from leaksim.model.errors import InputError
from leaksim.model.schema import epoch_s
from leaksim.model.site import Site
from leaksim.model.strategy import Spreads
from leaksim.monitoring.balance.equations import prior_covariance

FEWEST_ROWS = 24
_MOST_ROUNDS = 5
_LEAST_NOISE = 1e-3
"""No row's volume is taken as known to better than this share of the usual flow."""
_MOST_BIAS = 0.02
"""A meter's variation is used only if its noise biases the factor by less than this."""


@dataclass(frozen=True)
class Segmentation:
    fit: Fit
    path: LassoPath
    steady: list[int]
    """The meters whose flow varies too little to calibrate them."""


def segment(ledger: Ledger, screened: Screened, site: Site) -> Segmentation:
    blocks = _blocks(ledger, screened)
    prior = prior_covariance(site, Spreads(), float(ledger.mean_flows_m3h.max()))
    targets: list[Target] = ["loss", "supply", "inflow"] if site.tanks else ["loss", "supply"]
    design = Design(ledger, blocks, prior, targets)
    noise = _Noise(design, screened)
    regression = noise.first_regression(design)
    steady = [meter for meter in (INFLOW, SUPPLY) if _noise_bias(regression, meter) > _MOST_BIAS]
    for meter in steady:
        ledger, noise.in_regressor[meter] = ledger.held_steady(meter), False
    design = Design(ledger, blocks, prior, targets) if steady else design

    swaps = _meter_swaps(design, site)
    regression = noise.regression(design, noise.excess(noise.regression(design).fit(swaps)))
    proposed, path = lasso_changes(regression)
    fit, settled = regression.fit([*swaps, *proposed]), set()
    for _ in range(_MOST_ROUNDS):
        fit = refine(fit, settled)
        before = fit.gram[2:4, 2:4].sum()
        noise.learn(fit.residual_m3)
        excess = noise.excess(noise.regression(design).fit(fit.changes))
        fit = noise.regression(design, excess).fit(fit.changes)
        if abs(np.log(fit.gram[2:4, 2:4].sum() / before)) < 0.2:
            break
    return Segmentation(fit, path, steady)


def _blocks(ledger: Ledger, screened: Screened) -> Blocks:
    closing = int(np.sum(ledger.usable & np.isfinite(ledger.cumulative_m3)))
    if closing >= FEWEST_ROWS and ledger.mean_flows_m3h.any():
        blocks = Blocks(ledger, screened.doubt_m6 + screened.switch_m6 > screened.noise_m3**2 * 2)
        if len(blocks) >= FEWEST_ROWS - EDGE_ROWS:
            return blocks
    raise InputError(
        f"The log has {closing} sound rows with every flow and level known, of {len(ledger)}. "
        f"The analysis needs at least {FEWEST_ROWS} in unbroken stretches, with water flowing. "
        "Give it a longer log, or check that each column in the site file holds readings."
    )


def _noise_bias(regression: Regression, meter: int) -> float:
    """The share of the meter's own variation, apart from the other regressors', that is noise."""
    gram = regression.fit().gram
    scaled = gram + np.diag(1e-9 * np.diag(gram) + 1e-30)
    return float(regression.meter_noise[meter] * np.linalg.inv(scaled)[meter, meter])


def _meter_swaps(design: Design, site: Site) -> list[Change]:
    swaps = []
    for entry in site.calendar:
        row = int(design.ledger.time_s.searchsorted(epoch_s(entry.start, site.timezone), "right"))
        inside = design.blocks.rows[0] < row < design.blocks.rows[-1]
        if entry.kind == "meter-swap" and entry.channel and inside:
            target = entry.channel if entry.channel in design.targets else "supply"
            swaps.append(Change(row, row, target, planned=True))
    return swaps


class _Noise:
    """The sizes of the inflow's, the outflows', a constant, the switches' and the level's noise."""

    def __init__(self, design: Design, screened: Screened) -> None:
        ledger, blocks = design.ledger, design.blocks
        usual_m6 = (design.flow_m3h * ledger.hours) ** 2
        outflow_m6 = ledger.supply_m3**2 + ledger.export_m3**2
        rows_m6 = [ledger.inflow_m3**2, outflow_m6, usual_m6, screened.switch_m6]
        self.parts = np.array([*map(blocks.flow_covariance, rows_m6), blocks.level_covariance()])
        self.known = blocks.flow_covariance(screened.doubt_m6 + _LEAST_NOISE**2 * usual_m6)
        self.start = np.array([1e-4, 1e-4, 1e-5, 1.0, screened.noise_m3**2])
        self.sizes = self.start
        self.in_regressor = [True, True]

    def first_regression(self, design: Design) -> Regression:
        """Before any change is known, each stretch of the log gets its own mean loss."""
        hours, residual_m3 = design.blocks.hours, self.regression(design).fit().residual_m3
        stretch = np.arange(len(hours)) // int(np.clip(len(hours) / 4, 1, 100))
        loss_m3h = np.bincount(stretch, residual_m3) / np.bincount(stretch, hours)
        self.learn(residual_m3 - loss_m3h[stretch] * hours)
        return self.regression(design)

    def learn(self, residual_m3: Floats) -> None:
        start = np.maximum(self.sizes, 0.01 * self.start)
        self.sizes = fit_variances(residual_m3, self.parts, self.known, start, rounds=20)

    def excess(self, fit: Fit) -> float:
        leak = fit.regression.whiten(fit.regression.design.signatures[0])
        return excess_variance(fit.white_residual, leak)

    def regression(self, design: Design, excess: float = 1.0) -> Regression:
        noise = Covariance(excess * (self.known + np.tensordot(self.sizes, self.parts, 1)))
        meter_noise = noise.traces(self.parts[:2]) * self.sizes[:2] * self.in_regressor
        response = noise.whiten(design.blocks.imbalance_m3)
        return Regression(design, noise, response, np.pad(meter_noise, (0, 2)))
