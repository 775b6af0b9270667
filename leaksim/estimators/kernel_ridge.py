"""Kernel ridge regression: exact, or of low rank for long logs."""

import warnings
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from leaksim.estimators.arrays import Floats
from leaksim.estimators.base import Estimator, RankWarning, checked_count, checked_number
from leaksim.estimators.kernels import Features, Kernel, spread_centres
from leaksim.estimators.moments import Moments, blocks_of, moments_of

_EXACT_ROWS = 10_000  # their kernel matrix takes 0.8 GB
_LONG_LOG_RANK = 1000
_MOST_GAIN = 10  # by which one eigenvector of an indefinite kernel may amplify the noise


class KernelEstimator(Estimator):
    """Predicts Σ dual_coef_ⱼ k(x, X_fit_ⱼ) + intercept_."""

    kernel_: Kernel
    X_fit_: Floats
    dual_coef_: Floats
    intercept_: float

    def predict(self, X: ArrayLike) -> Floats:
        rows = self._rows_to_predict(X)
        predictions = np.full(len(rows), self.intercept_)
        for part in blocks_of(len(rows)):
            predictions[part] += self.kernel_(rows[part], self.X_fit_) @ self.dual_coef_
        return predictions

    def _adopt(self, features: Features, spectrum: "RidgeSpectrum", alpha: float) -> None:
        coefs, intercepts = spectrum.solve(np.array([alpha]))
        self.kernel_, self.X_fit_ = features.kernel, features.centres
        self.dual_coef_, self.intercept_ = features.to_dual @ coefs[0], float(intercepts[0])


class KernelRidge(KernelEstimator):
    """Minimise Σ wᵢ (yᵢ − f(xᵢ) − b)² + alpha ‖f‖², where f is a sum of kernels.

    `kernel` is "linear", "poly" (or "polynomial"), "rbf" or "sigmoid", and `gamma` defaults to
    1/columns. b is zero unless `fit_intercept`. With more rows than `max_rank`, f uses that many
    centres, drawn with `seed`. By default the fit is exact up to 10,000 rows, and has 1,000
    centres beyond.
    """

    def __init__(
        self,
        alpha: float = 1.0,
        kernel: str = "linear",
        *,
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        fit_intercept: bool = False,
        max_rank: int | None = None,
        seed: int = 0,
    ) -> None:
        self.alpha = alpha
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.fit_intercept = fit_intercept
        self.max_rank = max_rank
        self.seed = seed

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        alpha = checked_number("alpha", self.alpha)
        rows, response, weights = self._training_data(X, y, sample_weight)
        gamma = 1 / rows.shape[1] if self.gamma is None else self.gamma
        kernel = Kernel.checked(self.kernel, gamma, self.degree, self.coef0)
        default_rank = len(rows) if len(rows) <= _EXACT_ROWS else _LONG_LOG_RANK
        rank = default_rank if self.max_rank is None else checked_count("max_rank", self.max_rank)
        if rank < len(rows):
            features = Features(kernel, spread_centres(rows, rank, self.seed))
            moments = moments_of(rows, response, weights, features)
            self._adopt(features, RidgeSpectrum(moments, self.fit_intercept), alpha)
            return self
        root = np.ones(len(rows)) if weights is None else np.sqrt(weights)
        fitted, level = _solve_exactly(kernel, rows, root, alpha, np.array([response * root, root]))
        self.intercept_ = float(root @ fitted / (root @ level)) if self.fit_intercept else 0.0
        self.kernel_, self.X_fit_ = kernel, rows.copy()
        self.dual_coef_ = root * (fitted - self.intercept_ * level)
        return self


def _solve_exactly(
    kernel: Kernel, rows: Floats, root: Floats, alpha: float, targets: Floats
) -> Floats:
    """Solve (√W K √W + alpha I) a = t for each row t of `targets`."""
    from scipy.linalg import cho_factor, cho_solve

    def system() -> Floats:
        matrix = kernel(rows, rows)
        matrix *= root
        matrix *= root[:, None]
        matrix.flat[:: len(rows) + 1] += alpha
        return matrix

    if alpha > 0 and kernel.is_semidefinite:
        try:
            return cho_solve(cho_factor(system().T, lower=True, overwrite_a=True), targets.T).T
        except np.linalg.LinAlgError:
            pass  # alpha is lost in rounding; the eigenvalues below say how much is affected
    values, vectors = np.linalg.eigh(system())
    stable = np.abs(values) > max(alpha / _MOST_GAIN, 1e-14 * np.abs(values).max())
    if not stable.all():
        warnings.warn(
            f"The kernel matrix plus alpha={alpha:g} is nearly singular, so "
            f"{np.count_nonzero(~stable)} of its {len(values)} directions are left out of the fit.",
            RankWarning,
            stacklevel=3,
        )
    return targets @ vectors[:, stable] / values[stable] @ vectors[:, stable].T


class RidgeSpectrum:
    """Ridge regression on some features for any alpha, from one eigendecomposition."""

    def __init__(self, moments: Moments, fit_intercept: bool) -> None:
        self._centre, products = moments.about(fit_intercept)
        values, self._vectors = np.linalg.eigh(products[:-1, :-1])
        self.largest = max(float(values[-1]), 1e-100)
        self._values = np.maximum(values, 1e-15 * self.largest)
        self._targets, self._total = products[-1, :-1] @ self._vectors, products[-1, -1]

    def solve(self, alphas: Floats) -> tuple[Floats, Floats]:
        """A row of coefficients, and an intercept, for each alpha."""
        coefs = self._targets / (self._values + alphas[:, None]) @ self._vectors.T
        return coefs, self._centre[-1] - coefs @ self._centre[:-1]

    def surprise(self, alphas: Floats, freedom: int) -> Floats:
        """The marginal likelihood to the power −2/freedom, up to a factor: less is better.

        y is normal with covariance s²(K + alpha·I), at the likeliest s. Like a test error, the
        result is in the units of y².
        """
        explained = np.sum(self._targets**2 / (self._values + alphas[:, None]), axis=1)
        complexity = np.sum(np.log1p(self._values / alphas[:, None]), axis=1)
        unexplained = np.maximum(self._total - explained, 1e-13 * self._total)
        return unexplained / freedom * np.exp(complexity / freedom)
