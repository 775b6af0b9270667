"""What became of every row."""

import numpy as np

from leaksim.estimators.arrays import Integers
from leaksim.logs.samples import EXAMPLES, add_rejections
from leaksim.logs.tables.table import Table
from leaksim.model.readings import Provenance, Rejection


class Fate:
    """Of a reading. A row with several readings has the highest of their fates.

    Plain numbers, since numpy widens a whole array of bytes to compare it with an enum.
    """

    UNASKED = 0
    EMPTY = 1
    NO_TIME = 2
    STRAY = 3
    SKIPPED_HOUR = 4
    DOUBLED_HOUR = 5
    NOT_A_NUMBER = 6
    BAD_QUALITY = 7
    REPEAT = 8
    CONFLICT = 9
    USED = 10


REASONS = {
    Fate.UNASKED: "not one of the site's channels",
    Fate.EMPTY: "no value",
    Fate.NO_TIME: "no readable time",
    Fate.STRAY: "time far from the rest of the log",
    Fate.SKIPPED_HOUR: "time in the hour that the clocks skip in spring",
    Fate.DOUBLED_HOUR: "time in the hour that autumn doubles, with rows in no order",
    Fate.NOT_A_NUMBER: "text or an error code in place of a number",
    Fate.BAD_QUALITY: "marked as bad quality",
    Fate.REPEAT: "repeats an earlier row",
    Fate.CONFLICT: "another value at the time of an earlier row",
}


class Ledger:
    """The fates of one table's rows, for one site."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.fates = np.zeros(table.row_count, dtype=np.int8)
        self.remarks: list[str] = []

    def enter(self, channel: str, rows: Integers | slice, fates: np.ndarray) -> None:
        """Record one channel's readings."""
        self.fates[rows] = np.maximum(self.fates[rows], fates)
        if not isinstance(rows, slice) or fates.min(initial=Fate.USED) == Fate.USED:
            return
        # The row may still be used for another channel, so these need a word of their own.
        for fate in (Fate.NOT_A_NUMBER, Fate.BAD_QUALITY):
            if len(skipped := np.flatnonzero(fates == fate)):
                self.remarks.append(
                    f"{channel}: {len(skipped):,} reading(s) skipped ({REASONS[fate]}), "
                    f"the first at {self.table.place(skipped[0])}."
                )

    def provenance(self) -> Provenance:
        table = self.table
        rejections, used = list(table.malformed), table.row_count
        if self.fates.min(initial=Fate.USED) < Fate.USED:
            asked = np.flatnonzero(self.fates != Fate.UNASKED)
            fates = self.fates[asked]
            used = int(np.count_nonzero(fates == Fate.USED))
            unused = np.flatnonzero(np.bincount(fates)[: Fate.USED]).tolist()
            rejections += [table.rejection(REASONS[one], asked[fates == one]) for one in unused]
            rejections.append(self._unasked(len(asked)))
        read = table.row_count + sum(one.count for one in table.malformed)
        return Provenance(read, used, add_rejections(rejections), table.sha256, tuple(self.remarks))

    def _unasked(self, asked: int) -> Rejection:
        """These are most rows of a utility's whole export, so only the first are looked for."""
        first = np.flatnonzero(self.fates[: asked + EXAMPLES] == Fate.UNASKED)
        examples = self.table.rejection("", first).examples
        return Rejection(REASONS[Fate.UNASKED], self.table.row_count - asked, examples)
