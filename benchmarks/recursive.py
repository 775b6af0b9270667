"""`RecursiveRidge` beside polars-ols (whole arrays) and padasip (row by row)."""

import numpy as np
import padasip
import polars as pl
import polars_ols  # noqa: F401  (registers the least_squares namespace)

from benchmarks.timing import best_seconds, print_race
from leaksim.estimators import RecursiveRidge

ALPHA = 0.99


def regression(rows, parameters):
    rng = np.random.default_rng(rows)
    X = rng.normal(size=(rows, parameters))
    return X, X @ rng.normal(size=parameters) + rng.normal(size=rows)


def race_trajectory(rows, parameters, target):
    X, y = regression(rows, parameters)
    names = [f"x{index}" for index in range(parameters)]
    frame = pl.DataFrame(X, schema=names).with_columns(y=y)
    half_life = float(np.log(0.5) / np.log(ALPHA))
    fit = pl.col("y").least_squares.rls(*names, half_life=half_life, mode="coefficients")
    print_race(
        f"trajectory, {rows:,} x {parameters}",
        best_seconds(lambda: RecursiveRidge(np.eye(parameters), 1.0, ALPHA).trajectory(X, y)),
        "polars-ols",
        best_seconds(lambda: frame.select(fit)),
        target,
    )


def race_update(rows):
    X, y = regression(rows, 4)

    def ours():
        model = RecursiveRidge(np.eye(4), 1.0, ALPHA)
        for row, target in zip(X, y, strict=True):
            model.update(row, target)

    def theirs():
        model = padasip.filters.FilterRLS(4, mu=ALPHA, w="zeros")
        for row, target in zip(X, y, strict=True):
            model.adapt(target, row)

    print_race(f"update, {rows:,} x 4", best_seconds(ours), "padasip", best_seconds(theirs), 2)


def main():
    race_trajectory(10_000, 4, 4)
    race_trajectory(1_000_000, 4, 4)
    race_trajectory(50_000, 30, 2)
    race_update(20_000)


if __name__ == "__main__":
    main()
