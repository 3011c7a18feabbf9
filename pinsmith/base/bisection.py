"""Choose among many items by halves, where each test of a choice is slow."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


def fewest(items: Sequence[T], are_enough: Callable[[list[T]], bool]) -> list[T]:
    """Return the items that matter, given that all of them are enough and none is not. Early ones win.

    The shortest start of the list that is enough ends in an item that matters. The rest lie before that.
    """
    found: list[T] = []
    end = len(items)
    while end and not (found and are_enough(found)):
        end = bisect_left(range(end - 1), True, key=lambda last: are_enough([*found, *items[: last + 1]]))
        found.append(items[end])
    return found


def most(taken: list[T], more: list[T], go_together: Callable[[list[T]], bool]) -> list[T]:
    """Return `taken`, and as many of `more` as go together with it. Early ones win."""
    if not more or go_together([*taken, *more]):
        return [*taken, *more]
    if len(more) == 1:
        return taken
    half = len(more) // 2
    taken = most(taken, more[:half], go_together)
    return most(taken, more[half:], go_together)
