"""The error that users can put right."""


class InputError(ValueError):
    """Bad input. The message says where the fault is, what was found and what would work."""
