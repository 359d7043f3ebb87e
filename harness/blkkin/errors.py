"""Errors that reach the user as one message and an exit status."""


class Failure(Exception):
    """The work could not be done. The message names the cause and, if any, the remedy."""

    status = 1


class BadInput(Failure):
    """The user gave something that cannot be used."""

    status = 2


class GateFailed(Failure):
    """The work was done, and its result is beyond a limit that the user set."""

    status = 3
