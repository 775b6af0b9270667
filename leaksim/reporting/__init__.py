"""Results to figures, PDF and terminal text."""
