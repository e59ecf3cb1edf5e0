"""Markdown tables for stdout, and progress for stderr."""

import sys
import time
from collections.abc import Iterable, Sequence


def log(message: str) -> None:
    print(time.strftime("%H:%M:%S"), message, file=sys.stderr, flush=True)


def ratio(part: float, whole: float) -> str | float:
    return part / whole if whole else ""


def table(title: str, head: Sequence[str], rows: Iterable[Sequence[str | float]]) -> str:
    lines = [head, ["---"] + ["---:"] * (len(head) - 1), *([*map(_cell, row)] for row in rows)]
    return "\n".join([f"### {title}", "", *("| " + " | ".join(line) + " |" for line in lines), ""])


def _cell(value: str | float) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
