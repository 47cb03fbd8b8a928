"""The one error that users can fix, and the checks on settings that raise it."""


class InputError(ValueError):
    """Bad input. The message is one line that names the file or value, and the cause."""


def check_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    """Refuse a setting that is not one of its choices."""
    if value not in choices:
        raise InputError(f"{name} is one of {', '.join(map(str, choices))}, not {value!r}")


def check_range(name: str, value: object, low: float, high: float, *kinds: type) -> None:
    """Refuse a setting that is not a number of one of the `kinds`, from `low` to `high`."""
    if type(value) not in kinds or not (isinstance(value, int | float) and low <= value <= high):
        number = "a number" if float in kinds else "a whole number"
        raise InputError(f"{name} is {number} from {low} to {high}, not {value!r}")
