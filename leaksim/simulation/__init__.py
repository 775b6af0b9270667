"""A scenario to sensor readings and the truth behind them."""
