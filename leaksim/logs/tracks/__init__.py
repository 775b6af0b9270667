"""One channel on its way to the common clock. Every decision rests on earlier samples."""
