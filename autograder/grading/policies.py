"""A course's rules for late work and second attempts, as `course.toml` states them."""

from __future__ import annotations

from datetime import datetime
from typing import Literal

from pydantic import Field, field_validator

from autograder.storage.models import StoredModel


class LatePolicy(StoredModel):
    """The table `[late]`."""

    percent_per_day: float = Field(default=0, ge=0, le=100, strict=True)
    """The penalty for each started day, as a percentage of the assignment's maximum score."""
    grace_minutes: int = Field(default=0, ge=0, le=10**6, strict=True)
    """The number of minutes that is added to every deadline."""
    max_days: int | None = Field(default=None, ge=0, strict=True)
    """The number of late days beyond which work scores 0, or `None` for no limit."""

    @field_validator("percent_per_day")
    @classmethod
    def reject_fraction(cls, percent: float) -> float:
        if 0 < percent < 1:
            raise ValueError(f"expected a percentage such as 10, got the fraction {percent:g}")
        return percent

    def accepts(self, late_days: int) -> bool:
        return self.max_days is None or late_days <= self.max_days

    def apply_penalty(self, points: float, late_days: int, max_score: float) -> float:
        """Return `points` minus the penalty for `late_days`, but at least 0."""
        if not self.accepts(late_days):
            return 0
        penalty = round(max_score * self.percent_per_day * late_days / 100, 2)
        return round(max(points - penalty, 0), 2)


class SecondAttemptPolicy(StoredModel):
    """The table `[second_attempt]`, which lets students submit again after the deadline."""

    rule: Literal["latest", "best", "capped"]
    cap: float | None = Field(default=None, ge=0, le=1e6, strict=True)
    """The highest score of a second attempt under the rule "capped", or else `None`."""
    due: datetime | None = None
    """The second attempt's deadline. If it is `None`, a second attempt is never late."""
