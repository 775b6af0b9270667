"""General estimators that know nothing about water or files."""
