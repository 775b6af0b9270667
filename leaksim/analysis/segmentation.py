"""Learn the noise and find the changes in turn, since each hides in the other."""

from dataclasses import dataclass, replace

import numpy as np

from leaksim.analysis.blocks import Blocks
from leaksim.analysis.findings import LassoPath
from leaksim.analysis.glitches import accomplices, find_glitches, glitch_volumes_m3, pulses
from leaksim.analysis.impulses import find_impulses
from leaksim.analysis.lasso import lasso_changes
from leaksim.analysis.ledger import INFLOW, SUPPLY, Ledger
from leaksim.analysis.noise import Covariance, excess_variances, fit_variances
from leaksim.analysis.regression import Change, Design, Fit, Regression, Target, kind_of
from leaksim.analysis.screen import Screened
from leaksim.analysis.search import EDGE_ROWS, centre_steps, prune, refine
from leaksim.analysis.sequences import bridged
from leaksim.estimators.arrays import Flags, Floats
from leaksim.model.channels import METER_ROLES
from leaksim.model.errors import InputError
from leaksim.model.schema import epoch_s
from leaksim.model.site import Site
from leaksim.model.strategy import Spreads
from leaksim.monitoring.balance.equations import prior_covariance

FEWEST_ROWS = 24
_MOST_ROUNDS, _PARTS = 5, 5
_EVIDENT_LAG = 16.0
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
    impulses: Flags
    """The rows whose volume the balance shows to be wrong."""


def segment(ledger: Ledger, screened: Screened, site: Site) -> Segmentation:
    blocks = _blocks(ledger, screened)
    prior = prior_covariance(site, Spreads(), float(ledger.mean_flows_m3h.max()))
    targets: list[Target] = ["loss", "supply", "inflow"] if site.tanks else ["loss", "supply"]
    design = Design(ledger, blocks, prior, targets)
    noise = _Noise(design, screened)
    regression = noise.first_regression(design)
    steady = _steady_meters(regression, screened)
    for meter in steady:
        ledger, noise.in_regressor[meter] = ledger.held_steady(meter), False
    # Against a steady supply, a shift in its meter is a leak by another name.
    targets = [target for target in targets if target != "supply" or SUPPLY not in steady]
    design = Design(_without_lags(ledger, regression, screened), blocks, prior, targets)

    swaps = _meter_swaps(design, site)
    regression = noise.calibrated(design, swaps)
    proposed, path = lasso_changes(regression)
    fit = refine(regression.fit([*swaps, *proposed]), pulses=False)
    for _ in range(_MOST_ROUNDS):
        before = fit.gram[2:4, 2:4].sum()
        noise.learn(fit.residual_m3)
        noise.free_impulses(fit.revised(drop=[one for pulse in pulses(fit) for one in pulse]))
        noise.learn(fit.residual_m3)
        fit = refine(noise.calibrated(design, fit.changes).fit(fit.changes))
        if abs(np.log(fit.gram[2:4, 2:4].sum() / before)) < 0.2:
            break
    if glitches := find_glitches(fit):
        real = sorted(set(fit.changes).difference(*glitches))
        noise.free_rows(design, glitch_volumes_m3(fit, glitches))
        # A lasting change may have been part of a glitch.
        fit = refine(noise.calibrated(design, real).fit(real), pulses=False)
    if dropped := accomplices(fit):
        fit = prune(fit.revised(drop=dropped))
    return Segmentation(centre_steps(fit), path, steady, noise.errors_m3 > 0)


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


def _steady_meters(regression: Regression, screened: Screened) -> list[int]:
    """Those whose own variation, apart from the other regressors', is too largely false.

    Noise is false variation. So is a shift in the meter, which shows as a factor far outside its
    prior that only the differences between parts of the log support.
    """
    fit, design = regression.fit(), regression.design
    rough = regression.noise.traces(design.blocks.flow_covariance(screened.inflow_noise_m6)[None])
    noise = np.maximum(regression.meter_noise, [rough[0], 0, 0, 0])
    parts = np.array_split(fit.lines, _PARTS, axis=1)
    local = np.median([_free_variances(part @ part.T) for part in parts], axis=0) / _PARTS
    implausible = fit.coef[:4] ** 2 > 9 * np.diag(design.prior)
    biases = noise * np.where(implausible, local, _free_variances(fit.gram))
    return [meter for meter in (INFLOW, SUPPLY) if biases[meter] > _MOST_BIAS]


def _free_variances(gram: Floats) -> Floats:
    """The variance of each unknown with no prior."""
    return np.diag(np.linalg.inv(gram + np.diag(1e-9 * np.diag(gram) + 1e-30)))


def _without_lags(ledger: Ledger, regression: Regression, screened: Screened) -> Ledger:
    """Remove the part of the cumulative balance that follows each flow up and down.

    A meter that lags the level by τ leaves τ times its flow there, which is no loss.
    """
    flows_m3h = np.array(
        [bridged(screened.readings.flow_m3h(role), ledger.time_s) for role in METER_ROLES]
    )
    fit = regression.fit()
    lines = regression.whiten(np.array([*map(regression.design.blocks.rises, flows_m3h)]))
    cross = lines @ fit.lines.T
    covariance = np.linalg.pinv(lines @ lines.T - cross @ fit.covariance @ cross.T, hermitian=True)
    lags_h = covariance @ lines @ fit.white_residual
    lags_h *= lags_h**2 > _EVIDENT_LAG * np.diag(covariance)
    return replace(ledger, cumulative_m3=ledger.cumulative_m3 - lags_h @ flows_m3h)


def _meter_swaps(design: Design, site: Site) -> list[Change]:
    swaps = []
    for entry in site.calendar:
        row = int(design.ledger.time_s.searchsorted(epoch_s(entry.start, site.timezone), "right"))
        inside = design.blocks.rows[0] < row < design.blocks.rows[-1]
        if entry.kind == "meter-swap" and entry.channel and inside:
            target = entry.channel if site.tanks else "supply"
            swaps.append(Change(row, row, target, planned=True))
    return swaps


class _Noise:
    """The sizes of the inflow's, the outflows', a constant, the switches' and the level's noise."""

    def __init__(self, design: Design, screened: Screened) -> None:
        ledger, blocks = design.ledger, design.blocks
        usual_m6 = (design.flow_m3h * ledger.hours) ** 2
        outflow_m6 = ledger.supply_m3**2 + ledger.export_m3**2
        rows_m6 = [ledger.inflow_m3**2, outflow_m6, usual_m6, screened.switch_m6]
        self.readings = Blocks(ledger, cuts=None)
        self.parts, self.reading_parts = (
            np.array(
                [*map(one.flow_covariance, rows_m6), one.level_covariance(screened.roughness**2)]
            )
            for one in (blocks, self.readings)
        )
        self.doubt_m6 = screened.doubt_m6 + _LEAST_NOISE**2 * usual_m6
        self.known = blocks.flow_covariance(self.doubt_m6)
        self.errors_m3 = np.zeros(len(ledger))
        self.start = np.array([1e-4, 1e-4, 1e-5, 1.0, screened.noise_m3**2])
        self.sizes = self.start
        self.regressors = design.base / (np.linalg.norm(design.base, axis=1)[:, None] + 1e-300)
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
        self.sizes = fit_variances(residual_m3, self.parts, self.known, start, self.regressors)

    def free_impulses(self, fit: Fit) -> None:
        """Free the rows that the balance refutes, and no others."""
        readings = self.readings
        bands = readings.flow_covariance(self.doubt_m6)
        bands += np.tensordot(self.sizes, self.reading_parts, 1)
        sizes_m3 = np.zeros(len(self.errors_m3))
        residual_m3 = readings.rises(fit.regression.design.ledger.cumulative_m3)
        residual_m3 -= readings.sums(fit.fitted_rows_m3())
        sizes_m3[readings.rows] = find_impulses(residual_m3, bands)
        self.errors_m3 = np.zeros(len(sizes_m3))
        self.free_rows(fit.regression.design, sizes_m3)

    def free_rows(self, design: Design, errors_m3: Floats) -> None:
        """Give rows a variance so far above their errors that they have no say."""
        self.errors_m3 += np.abs(errors_m3)
        self.known = design.blocks.flow_covariance(self.doubt_m6 + 100 * self.errors_m3**2)

    def calibrated(self, design: Design, changes: list[Change]) -> Regression:
        """The regression with its noise raised to what the log shows around these changes."""
        fit = self.regression(design).fit(changes)
        leak = fit.regression.whiten(design.signatures[kind_of("loss")])
        lasting, worst = excess_variances(fit.white_residual, leak, design.blocks.hours)
        return replace(self.regression(design, lasting), brief_excess=worst / lasting)

    def regression(self, design: Design, excess: float = 1.0) -> Regression:
        noise = Covariance(excess * (self.known + np.tensordot(self.sizes, self.parts, 1)))
        meter_noise = noise.traces(self.parts[:2]) * self.sizes[:2] * self.in_regressor
        response = noise.whiten(design.imbalance_m3)
        return Regression(design, noise, response, np.pad(meter_noise, (0, 2)))
