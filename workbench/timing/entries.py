"""What the harness is given: things to time, and checks of their answers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

Call = Callable[[], Any]
Check = Callable[[Any], Mapping[str, Any] | None]


class Absent(Exception):
    """Something that an entry needs is not here. The message says how to get it."""


class WrongAnswer(Exception):
    """Raised by a check, with the figures that it found."""

    def __init__(self, message: str, **figures: Any) -> None:
        super().__init__(message)
        self.figures = figures


class Inexact(WrongAnswer):
    """Raised by a check for a fault that does not touch the timed call, which is then still timed."""


class Timed(NamedTuple):
    """Returned by a call that times itself, such as a loop in C or a run in R.

    Parameters
    ----------
    answer : object
        For the check.
    wall : float
        Seconds.
    cpu : float, optional
        CPU seconds. Without them, only the machine's load can show that the call was disturbed.

    See Also
    --------
    measure : Times entries, with an example.
    """

    answer: Any
    wall: float
    cpu: float | None = None


@dataclass(frozen=True)
class Built:
    """Returned by a `prepare` that knows its compile time, as after a cached build, or has figures to add.

    Parameters
    ----------
    call : callable
        What is timed.
    compile_seconds : float, optional
        In place of the time that `prepare` took.
    figures : dict, optional
        Kept with the results, such as a code size.

    See Also
    --------
    measure : Times entries, with an example.
    """

    call: Callable[..., Any]
    compile_seconds: float | None = None
    figures: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Entry:
    """One thing to time.

    Parameters
    ----------
    name : str
    prepare : callable
        Does any compiling, and returns the call, which takes no arguments, or a `Built`.
    work : float, default 1
        Times are divided by this: the rows or iterations of a call.
    slow : bool, default False
        No warm-up: the checked call is the first sample.
    repeats : int, optional
        In place of `measure`'s.
    strict : bool, default True
        If False, a wrong answer is still timed, and marked "inexact".
    check : callable, optional
        In place of `measure`'s.
    note : str, optional
        Kept with the results.

    See Also
    --------
    measure : Times entries, with an example.
    """

    name: str
    prepare: Callable[[], Call | Built]
    work: float = 1.0
    slow: bool = False
    repeats: int | None = None
    strict: bool = True
    check: Check | None = None
    note: str = ""


def agrees_with(expected: Any, tolerance: float = 0.0) -> Check:
    """A check that an answer has the expected values. NaN equals NaN.

    Parameters
    ----------
    expected : array-like
    tolerance : float, default 0
        Each value may be off by `tolerance * max(1, |expected|)`.

    Returns
    -------
    callable
        It returns the largest error, or raises `WrongAnswer`.

    Examples
    --------
    >>> from workbench.bench import agrees_with
    >>> agrees_with([1.0, 100.0], tolerance=0.01)([1.0, 100.5])
    {'max_error': 0.5}
    """
    wanted = np.asarray(expected, dtype=np.float64)

    def check(answer: Any) -> dict[str, float]:
        got = np.asarray(answer, dtype=np.float64)
        if got.squeeze().shape != wanted.squeeze().shape:
            raise ValueError(f"the answer has shape {got.shape}, not {wanted.shape}")
        got = got.reshape(wanted.shape)
        differs = (got != wanted) & ~(np.isnan(got) & np.isnan(wanted))
        errors = np.abs(got[differs] - wanted[differs])
        if not np.isfinite(errors).all():
            raise WrongAnswer("NaN or infinity on one side only")
        worst = float(errors.max(initial=0))
        if wrong := int(np.sum(errors > tolerance * np.maximum(1, np.abs(wanted[differs])))):
            raise WrongAnswer(
                f"{wrong} of {wanted.size} values differ, by up to {worst:.2g}", max_error=worst
            )
        return {"max_error": worst}

    return check
