"""Errors whose remedy reads differently in Python and in a run's settings."""

# The errors by which the package refuses its input
REFUSALS = (ImportError, KeyError, MemoryError, OSError, ValueError)


def with_remedies[E: Exception](kind: type[E], problem: str, *, python: str, option: str) -> E:
    """Return an error that ends with the remedy for Python, and also knows that for the command."""
    error = kind(f"{problem}{python}")
    vars(error)["for_command"] = f"{problem}{option}"
    return error


def message_of(error: Exception, *, for_command: bool) -> str:
    """Return an error's message for the one or the other."""
    # str() of a KeyError would put the message in quotes
    plain = str(error.args[0] if isinstance(error, KeyError) and error.args else error) or type(error).__name__
    return vars(error).get("for_command", plain) if for_command else plain
