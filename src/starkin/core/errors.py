"""The one error that users are meant to see."""


class InputError(ValueError):
    """Bad input or usage. The message names the file, the cause and the way out; the command exits with 2."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)
