"""The one error that users are meant to see."""


class InputError(ValueError):
    """Bad input or usage. The message names the file, the cause and the way out; the command exits with 2."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


def refuse_unused(goes_with: str, **given: object) -> None:
    """Refuse options that would change nothing. Each keyword is an option, and is true if the user set it."""
    for name, is_set in given.items():
        require(not is_set, f"--{name.replace('_', '-')} goes with {goes_with}, and has no use here. Leave it out.")
