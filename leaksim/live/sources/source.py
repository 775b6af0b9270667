"""What the live monitor asks of a source."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from leaksim.logs.samples import Samples
from leaksim.model.live_settings import SourceSettings
from leaksim.model.site import Site


@dataclass(frozen=True)
class Batch:
    parts: list[Samples]
    bookmarks: dict[str, Any] = field(default_factory=dict)
    """Where to go on from, as JSON values. They are stored in one transaction with the samples."""


@dataclass
class Source(ABC):
    """A fault that may pass is put in `problems`; an `InputError` ends the monitor."""

    settings: SourceSettings
    site: Site
    state_id: str
    bookmarks: dict[str, Any]
    """As stored; updated after each batch."""
    problems: dict[str, str] = field(default_factory=dict)
    """Sentences without secrets, by what they are about."""

    @abstractmethod
    def batches(self) -> Iterator[Batch]:
        """What has come since the last call. It resumes only once a batch is safely stored."""

    def close(self) -> None:  # noqa: B027
        """Let go of any connection."""
