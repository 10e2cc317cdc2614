"""The unit of a data set's heights. Its labels give the scale in pixels per the same unit."""

from enum import StrEnum


class Unit(StrEnum):
    CM = "cm"
    M = "m"

    @property
    def per_metre(self) -> float:
        return 100.0 if self is Unit.CM else 1.0
