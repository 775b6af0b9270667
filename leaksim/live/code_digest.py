"""Tell this code from any other, whatever its version number says."""

from functools import cache
from hashlib import sha256
from pathlib import Path

import leaksim


@cache
def code_digest() -> str:
    """Of the whole package, so that there is no list of files to keep up to date.

    A state's snapshots and its readers' memories are code's inner workings. They are saved with
    this digest, and worked out again from the readings and files once it differs.
    """
    digest = sha256()
    for path in sorted(Path(leaksim.__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
