"""Synchronises manual grades with external programs: spreadsheet workbooks and formgrader."""

from __future__ import annotations

from abc import ABC, abstractmethod

from autograder.gradebook.gradebook import Gradebook

OUTDATED_KEY = "outdated"
"""The key of `ExportSnapshot.values` that flags a row whose grades a marker must reconfirm."""


class GradeSync(ABC):
    """Exchanges manual grades between the gradebook and one external program.

    Each export stores an `ExportSnapshot` of what it wrote. An import records only the differences
    from that snapshot, as grades for the answer that the snapshot showed.
    """

    def __init__(self, gradebook: Gradebook) -> None:
        self.gradebook = gradebook
        self.differences: list[str] = []
        """A message for each stored grade that is still active but absent from an imported file."""

    @abstractmethod
    def import_grades(self) -> None:
        """Add to the gradebook the grades that markers have edited since the last export."""

    @abstractmethod
    def export_grades(self) -> None:
        """Write the gradebook's current answers and grades. Call `import_grades` first."""
