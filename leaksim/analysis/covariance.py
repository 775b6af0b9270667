"""Tridiagonal covariances, in time that grows only with their length."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg.lapack import dpttrf, dpttrs, dtbtrs

from leaksim.estimators.arrays import Floats


class Covariance:
    """A tridiagonal covariance C = L D Lᵀ, from its diagonal and the band beside it."""

    def __init__(self, bands: Floats) -> None:
        self._d, self._l, _ = dpttrf(bands[0], bands[1, :-1])
        self._lower = _unit_bidiagonal(self._l)
        self._sd = np.sqrt(self._d)

    def whiten(self, lines: Floats, links: slice = slice(None)) -> Floats:
        """Each line times (L √D)⁻¹, which makes its noise independent, with variance 1.

        Lines may cover only some `links`, if they are zero before them.
        """
        solved, _ = dtbtrs(self._lower[:, links], np.atleast_2d(lines).T, uplo="L", diag="U")
        return (solved.T / self._sd[links]).reshape(lines.shape)

    def colour(self, white: Floats) -> Floats:
        """The inverse of `whiten`."""
        line = white * self._sd
        line[1:] += self._l * line[:-1]
        return line

    def solve(self, line: Floats) -> Floats:
        return dpttrs(self._d, self._l, line)[0]

    def inverse_diagonal(self) -> Floats:
        squares = _unit_bidiagonal(-(self._l**2))
        return dtbtrs(squares, 1 / self._d[:, None], uplo="L", trans="T", diag="U")[0][:, 0]

    def run_precisions(self, longest: int) -> Iterator[Floats]:
        """1ᵀC⁻¹1 over the run of one, two, … links that ends at each link."""
        diagonal = self.inverse_diagonal()
        precision, reach = diagonal, np.zeros(len(diagonal))
        for _ in range(longest):
            yield precision
            # Above the diagonal, each row of the inverse is −l times the next.
            reach = np.append(0, -self._l * (1 + reach[:-1]))
            precision = np.append(0, precision[:-1]) + diagonal * (1 + 2 * reach)

    def traces(self, parts: Floats) -> Floats:
        """tr(C⁻¹ P) for each tridiagonal P. It needs only the same bands of the inverse."""
        diagonal = self.inverse_diagonal()
        return parts[:, 0] @ diagonal - 2 * parts[:, 1, :-1] @ (self._l * diagonal[1:])


def _unit_bidiagonal(below: Floats) -> Floats:
    return np.asfortranarray([np.ones(len(below) + 1), np.append(below, 0.0)])
