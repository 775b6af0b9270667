"""FAST-LTS: many starts on a few rows, a few starts on all rows, then a close local search.

The first two stages follow Rousseeuw and Van Driessen. Near the end only the rows close to the
trimming limit can change sides, so the last stage works on those alone and can afford many restarts.
"""

import numpy as np

from leaksim.estimators.arrays import Flags, Floats
from leaksim.estimators.trimmed_design import Design, sample_of
from leaksim.estimators.trimmed_exact import best_subset, is_small
from leaksim.estimators.trimmed_steps import concentrate, exact_fits

_GROUPS = 5
_GROUP_ROWS = 300
_FINALISTS = 10
_GROWTH = 8  # of the sample, from one stage to the next
_TO_THE_END = 200  # steps
_RESTARTS = 40
_PATIENCE = 3  # rounds of restarts without a gain
_MOST_ROUNDS = 30


def find_kept_rows(
    rows: Floats,
    response: Floats,
    weights: Floats | None,
    fit_intercept: bool,
    keep: int,
    rng: np.random.Generator,
) -> tuple[Flags, bool]:
    """The `keep` rows with the least squared error, and whether they are proved the best."""
    if keep == len(rows):
        return np.ones(keep, dtype=bool), True
    design = Design(rows, response, weights, fit_intercept, rng)
    kept = _Search(design, keep, rng).run()
    return best_subset(design.columns, kept) if is_small(len(rows), keep) else (kept, False)


class _Search:
    def __init__(self, design: Design, keep: int, rng: np.random.Generator) -> None:
        self.design, self.columns, self.keep, self.rng = design, design.columns, keep, rng
        self.size, self.row_count = len(self.columns) - 1, self.columns.shape[1]
        self.group_rows = max(_GROUP_ROWS, 15 * self.size)
        self.is_short = self.row_count <= 2 * self.group_rows

    def run(self) -> Flags:
        finalists = self._search_all_rows() if self.is_short else self._search_samples()
        results = [self._polish(self._free_sparse_columns(coef)) for coef in finalists]
        coef, _ = min(results, key=lambda result: result[1])
        return self._closest_rows(self._residuals(coef))

    def _residuals(self, coef: Floats) -> Floats:
        return np.append(-coef, 1.0) @ self.columns

    def _closest_rows(self, residuals: Floats) -> Flags:
        distances = np.abs(residuals)
        limit = np.partition(distances, self.keep - 1)[self.keep - 1]
        kept = distances < limit
        kept[np.flatnonzero(distances == limit)[: self.keep - np.count_nonzero(kept)]] = True
        return kept

    def _starts(self, count: int) -> Floats:
        """Planes through random rows, and two that need no luck, for when columns are many."""
        draws = self.rng.integers(self.row_count, size=(count, self.size))
        planes = exact_fits(self.columns, draws, self.design.reserve)
        return np.vstack([planes, self.design.plain_starts])

    def _search_all_rows(self) -> Floats:
        starts = self._starts(int(np.clip(200_000 // self.row_count, 600, 2000)))
        coefs, _ = concentrate(self.columns, self.keep, starts, 2)
        coefs, objectives = concentrate(
            self.columns, self.keep, coefs[: len(coefs) // 10], _TO_THE_END
        )
        return coefs[np.unique(objectives.astype(np.float32), return_index=True)[1][:3]]

    def _search_samples(self) -> Floats:
        share = self.keep / self.row_count
        found = []
        for group in range(_GROUPS):
            # A sample may hold more than its share of bad rows, so some groups trim harder.
            group_share = share if group % 2 else max(share - 0.15, 0.85 * share * (share <= 0.6))
            starts = self._starts(100 + 5 * self.size)
            found.append(self._on_sample(self.group_rows, group_share, starts, 2)[0][:_FINALISTS])
        count = _GROUPS * self.group_rows
        coefs, objectives = self._on_sample(count, share, np.vstack(found), 3)
        while count < self.row_count:
            coefs = self._distinct(coefs, objectives, count)
            count *= _GROWTH
            coefs, objectives = self._on_sample(count, share, coefs, 6 if count < 20_000 else 2)
        coefs, objectives = (
            concentrate(self.columns, self.keep, coefs[:_FINALISTS], _TO_THE_END)
            if self.row_count < 20_000
            else (coefs, objectives)
        )
        close = objectives <= objectives[0] * 1.05
        return self._distinct(coefs[close], objectives, self.row_count)[:3]

    def _on_sample(
        self, count: int, share: float, starts: Floats, steps: int
    ) -> tuple[Floats, Floats]:
        if count >= self.row_count:
            return concentrate(self.columns, self.keep, starts, steps)
        columns = self.columns.take(sample_of(self.row_count, count, self.rng), axis=1)
        return concentrate(columns, max(round(count * share), self.size + 1), starts, steps)

    def _distinct(self, coefs: Floats, objectives: Floats, count: int) -> Floats:
        """The best few that differ by more than the sampling error of `count` rows."""
        variance = objectives[0] / (count * (self.keep / self.row_count) ** 3)
        least = 30 * variance * self.size / count
        chosen = [0]
        for index in range(1, len(coefs)):
            if np.sum((coefs[chosen] - coefs[index]) ** 2, axis=1).min() > least:
                chosen.append(index)
        return coefs[chosen[:_FINALISTS]]

    def _free_sparse_columns(self, coef: Floats) -> Floats:
        """Try other values for the coefficient of each regressor that is mostly off.

        A fit that trims all the rows where it is on, or all but a bad one, cannot step out of that.
        """
        for on_rows, values, direction in self.design.sparse_regressors:
            residuals = self._residuals(coef)
            limit = np.partition(residuals**2, self.keep - 1)[self.keep - 1]
            on_residuals = residuals[on_rows]
            shifts = np.append(
                0.0, np.quantile(on_residuals / values, np.linspace(0, 1, 21), method="nearest")
            )
            costs = [
                np.minimum((on_residuals - shift * values) ** 2, limit).sum() for shift in shifts
            ]
            if best := np.argmin(costs):
                starts = np.array([coef, coef + shifts[best] * direction])
                coef = concentrate(self.columns, self.keep, starts, 3)[0][0]
        return coef

    def _polish(self, coef: Floats) -> tuple[Floats, float]:
        """Descend within a band of rows about the trimming limit, and move the band along."""
        narrow = 200 + 50 * self.size
        width, objective = max(narrow, self.row_count // 16), np.inf
        for _ in range(_MOST_ROUNDS):
            band = _Band(self.columns, self.design.lengths, self._residuals(coef), self.keep, width)
            move, new_objective = band.search(self.rng if width == narrow else None)
            coef = coef + move
            stayed = np.linalg.norm(move) <= band.reach / 2
            if width == narrow and (stayed or not new_objective < objective):
                return coef, new_objective
            if stayed or not new_objective < objective:
                width = narrow
            objective = new_objective
        return coef, objective


class _Band:
    """The problem that is left when the rows far from the trimming limit stay on their side.

    Its objective is that of real subsets, and is the true one for moves shorter than `reach`.
    """

    def __init__(
        self, columns: Floats, lengths: Floats, residuals: Floats, keep: int, width: int
    ) -> None:
        distances = np.abs(residuals)
        limit = np.partition(distances, keep - 1)[keep - 1]
        margins = np.abs(distances - limit) / lengths
        width = min(width, len(margins))
        self.reach = np.partition(margins, width - 1)[width - 1]
        inside = margins <= self.reach
        self._typical = np.median(margins[inside])
        settled = columns.compress((distances < limit) & ~inside, axis=1)
        settled[-1] = residuals[(distances < limit) & ~inside]
        self._settled, self._keep = settled @ settled.T, keep - settled.shape[1]
        self._columns = columns.compress(inside, axis=1)
        self._columns[-1] = residuals[inside]

    def search(self, rng: np.random.Generator | None) -> tuple[Floats, float]:
        """The best move and its objective: by descent, and given `rng` by restarts nearby too."""
        size = len(self._columns) - 1
        move, objective = self._descend(np.zeros((1, size)))
        failures = 0
        while rng is not None and failures < _PATIENCE and self._typical > 0:
            spreads = self._typical * np.geomspace(0.05, 1.0, _RESTARTS)[:, None]
            other, other_objective = self._descend(
                move + spreads * rng.normal(size=(_RESTARTS, size))
            )
            failures += 1
            if other_objective < objective * (1 - 1e-13):
                move, objective, failures = other, other_objective, 0
        return move, objective

    def _descend(self, starts: Floats) -> tuple[Floats, float]:
        moves, objectives = concentrate(
            self._columns, self._keep, starts, _TO_THE_END, self._settled
        )
        return moves[0], objectives[0]
