"""The two ways in which a command ends badly. Each message names the cause and the remedy."""


class Failure(Exception):
    """The work cannot be done as things stand. Exit status 1."""


class Misuse(Exception):
    """The settings or the arguments are wrong. Exit status 2."""
