"""Kernel ridge that chooses its own alpha, gamma and rank."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from leaksim.estimators.arrays import Floats
from leaksim.estimators.base import checked_count, checked_data, checked_grid
from leaksim.estimators.kernel_ridge import KernelEstimator, RidgeSpectrum
from leaksim.estimators.kernels import Features, Kernel, spread_centres
from leaksim.estimators.moments import Fold, fold_moments, folds_of, moments_of, take

_EXACT_ROWS = 300
_FIRST_RANK = 128
_WORTHWHILE = 0.005  # the least gain in score for which the rank is doubled again
_GAMMAS = 2.0 ** np.arange(12, -9, -1)  # times 1/(mean squared distance from the mean row)
_ALPHAS = np.geomspace(10, 1e-12, 53)  # times the kernel matrix's largest eigenvalue

_Data = tuple[Floats, Floats, Floats | None]


class _Trial(NamedTuple):
    score: float
    alpha: float
    features: Features
    spectrum: RidgeSpectrum


class KernelRidgeCV(KernelEstimator):
    """Kernel ridge with `alpha_` and `gamma_` chosen from the data.

    They maximise the marginal likelihood; or with `cv` (as in `LassoCV`) they minimise the
    cross-validated error; or with `fit(..., validation=(X, y))` the error on those rows.
    `alphas` and `gammas` are the values to try, and by default span all that are useful. The
    rank doubles, up to `max_rank`, for as long as that improves the score `best_score_`.
    """

    def __init__(
        self,
        kernel: str = "rbf",
        *,
        alphas: ArrayLike | None = None,
        gammas: ArrayLike | None = None,
        cv: Any = None,
        degree: int = 3,
        coef0: float = 1.0,
        fit_intercept: bool = True,
        max_rank: int = 2048,
        seed: int = 0,
    ) -> None:
        self.kernel = kernel
        self.alphas = alphas
        self.gammas = gammas
        self.cv = cv
        self.degree = degree
        self.coef0 = coef0
        self.fit_intercept = fit_intercept
        self.max_rank = max_rank
        self.seed = seed

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        validation: tuple[ArrayLike, ArrayLike] | None = None,
    ) -> Self:
        data = rows, response, _ = self._training_data(X, y, sample_weight)
        if len(rows) < 3:
            raise ValueError(f"Tuning needs at least 3 rows, but X has {len(rows)}.")
        if validation is not None and self.cv is not None:
            raise ValueError("Give either cv or a validation set, not both.")
        folds = None if self.cv is None else folds_of(self.cv, rows, response)
        held_out = None
        if validation is not None:
            held_out = checked_data(self._rows_to_predict(validation[0]), validation[1])
        best = self._search(rows, lambda features: self._try(features, data, folds, held_out))
        self.alpha_, self.gamma_ = best.alpha, best.features.kernel.gamma
        self.best_score_ = best.score
        self._adopt(best.features, best.spectrum, best.alpha)
        return self

    def _search(self, rows: Floats, attempt: Callable[[Features], _Trial]) -> _Trial:
        """Scan the gammas at a low rank, then follow the best of them as the rank doubles."""
        kernels = self._kernels(rows)
        most = min(checked_count("max_rank", self.max_rank), len(rows))
        rank = most if most <= _EXACT_ROWS else _FIRST_RANK
        places = list(range(0, len(kernels), 3 if self.gammas is None else 1))
        best = None
        while True:
            centres = spread_centres(rows, rank, self.seed)
            place, trial = _descend(
                lambda index, centres=centres: attempt(Features(kernels[index], centres)),
                places,
                len(kernels),
            )
            gained = best is None or trial.score < best.score * (1 - _WORTHWHILE)
            best = trial if best is None or trial.score < best.score else best
            if rank == most or not gained:
                return best
            rank, places = min(2 * rank, most), [place]

    def _kernels(self, rows: Floats) -> list[Kernel]:
        kernel = Kernel.checked(self.kernel, 1.0, self.degree, self.coef0)
        if kernel.name == "linear":
            return [kernel]
        if self.gammas is not None:
            gammas = checked_grid("gammas", self.gammas)
        elif kernel.name == "rbf":
            gammas = _GAMMAS / (rows.var(axis=0).sum() or 1.0)
        else:
            gammas = _GAMMAS[_GAMMAS <= 16] / (np.mean(rows**2, axis=0).sum() or 1.0)
        return [replace(kernel, gamma=float(gamma)) for gamma in gammas]

    def _try(
        self, features: Features, data: _Data, folds: list[Fold] | None, held_out: _Data | None
    ) -> _Trial:
        """Score every alpha for one set of features."""
        if folds is None:
            whole = moments_of(*data, features)
            pairs = [] if held_out is None else [(whole, moments_of(*held_out, features))]
        else:
            whole, pairs = fold_moments(
                folds, lambda part: moments_of(*take(*data, part), features)
            )
        spectrum = RidgeSpectrum(whole, self.fit_intercept)
        alphas = (
            spectrum.largest * _ALPHAS
            if self.alphas is None
            else checked_grid("alphas", self.alphas)
        )
        errors = [
            test.mean_squared_error(
                *(spectrum if train is whole else RidgeSpectrum(train, self.fit_intercept)).solve(
                    alphas
                )
            )
            for train, test in pairs
        ]
        row_count = len(data[0]) if data[2] is None else int(np.count_nonzero(data[2]))
        freedom = row_count - bool(self.fit_intercept)
        scores = np.mean(errors, axis=0) if errors else spectrum.surprise(alphas, freedom)
        return _Trial(float(scores.min()), float(alphas[scores.argmin()]), features, spectrum)


def _descend(attempt: Callable[[int], _Trial], places: list[int], count: int) -> tuple[int, _Trial]:
    """Try some places on a grid, then the neighbours of the best until both are worse."""
    trials: dict[int, _Trial] = {}
    while places:
        trials |= {place: attempt(place) for place in places}
        best = min(trials, key=lambda place: trials[place].score)
        places = [near for near in (best - 1, best + 1) if 0 <= near < count and near not in trials]
    return best, trials[best]
