"""The self-checks: `python3 -m pytest` in a terminal, or `check(...)` in the notebook."""

from checks.notebook import check, receipt, train

__all__ = ["check", "receipt", "train"]
