"""Where the YAML that ships with leaksim lives."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the folders inside the package; a checkout has them beside it.
_ROOT = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parent

SCENARIOS = _ROOT / "scenarios"
STRATEGIES = _ROOT / "config" / "strategies"
