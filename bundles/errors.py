"""How the project says no."""

import errno
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pydantic import ValidationError

MOST_LISTED = 20


class Refusal(Exception):
    """Input that cannot be used safely. The message names the case, the file, the cause and the remedy."""


@contextmanager
def about(subject: object) -> Iterator[None]:
    """Puts `subject`, such as a case or a file, at the head of any refusal raised inside."""
    try:
        yield
    except Refusal as refusal:
        raise Refusal(f"{subject}: {refusal}") from None


@contextmanager
def unburied() -> Iterator[None]:
    """Digs a refusal out of the RuntimeErrors that MONAI wraps a transform's error in."""
    try:
        yield
    except RuntimeError as error:
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, Refusal):
            cause = cause.__cause__
        if cause is None:
            raise
        raise cause from None


def refuse_all(heading: str, reasons: Sequence[str]) -> Refusal:
    lines = [heading, *(f"- {reason}" for reason in reasons[:MOST_LISTED])]
    if len(reasons) > MOST_LISTED:
        lines.append(f"- and {len(reasons) - MOST_LISTED} more")
    return Refusal("\n".join(lines))


@contextmanager
def exit_on_refusal() -> Iterator[None]:
    """Ends a command with a message alone. SystemExit is the one error that MONAI does not bury in others."""
    try:
        yield
    except Refusal as refusal:
        raise SystemExit(f"Error: {refusal}") from None
    except ValidationError as error:
        first = error.errors()[0]
        reason = first["msg"].removeprefix("Value error, ")
        raise SystemExit(f"Error: the setting {first['loc'][0]} is {first['input']!r}. {reason}.") from None
    except OSError as error:
        remedy = " Free some space and give the same command again." if error.errno == errno.ENOSPC else ""
        raise SystemExit(f"Error: {error}.{remedy}") from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None
