"""Errors that are the user's to fix. Commands print them without a traceback."""


class RiskdiffError(Exception):
    """A failure whose message names the cause and the next step."""


class InputError(RiskdiffError, ValueError):
    """A file, a value or an option cannot be used."""


class NotApplicableError(RiskdiffError):
    """The method cannot learn from these rows. In a sweep this is no failure."""


class DivergedError(RiskdiffError):
    """Training or sampling gave numbers that are not finite."""
