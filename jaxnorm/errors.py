"""The one error that means "the input needs fixing"."""


class InputError(ValueError):
    """Bad or ambiguous input. The message names the place and the remedy; the command exits with 2."""
