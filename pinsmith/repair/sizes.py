"""How large a repair is."""

from __future__ import annotations

from dataclasses import dataclass

from pinsmith.planner.plan import Plan
from pinsmith.repair import objections

_WEIGHT_OF_MOVED = 3  # moving or removing a package risks more than adding one
_MOST_MOVED_IN_SMALL = 3
_MOST_ADDED_IN_SMALL = 10


@dataclass(frozen=True)
class Size:
    """The number of packages that a repair touches."""

    moved: int  # replaced or removed
    added: int

    @property
    def weight(self) -> int:
        """One number to compare sizes by."""
        return _WEIGHT_OF_MOVED * self.moved + self.added

    @property
    def is_small(self) -> bool:
        """Whether it is not worth looking for a smaller repair."""
        return self.moved <= _MOST_MOVED_IN_SMALL and self.added <= _MOST_ADDED_IN_SMALL


def size_of(plan: Plan, base_plan: Plan) -> Size:
    """Count what the plan does beyond the base plan."""
    names = objections.differences(plan, base_plan)
    moved = [name for name in names if name in base_plan.predicted.packages]
    return Size(len(moved), len(names) - len(moved))
