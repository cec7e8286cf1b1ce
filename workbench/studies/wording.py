"""How the timing studies put their figures into a headline."""

from collections.abc import Iterable

from workbench.timing.noise import caveat


def headline(sentences: Iterable[str], doubts: Iterable[str]) -> str:
    """A line for each sentence that could be made, then what is in doubt about the timings behind them."""
    return "\n".join(filter(None, [*sentences, caveat(doubts)]))


def times(ratio: float) -> str:
    return f"{ratio:,.0f}x" if ratio >= 10 else f"{ratio:.1f}x" if ratio >= 2 else f"{ratio:.2f}x"


def span(ratios: list[float]) -> str:
    return " to ".join(dict.fromkeys([times(min(ratios)), times(max(ratios))])) if ratios else "not measured"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
