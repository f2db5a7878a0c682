"""The options of a grading run, which are the same for all submissions."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from autograder.sandbox import SandboxMode, get_default_mode
from autograder.sandbox.child import Limits


@dataclass(frozen=True)
class GradingOptions:
    mode: SandboxMode = field(default_factory=get_default_mode)
    curves: bool = True
    limits: Limits = field(default_factory=Limits)
    private_paths: tuple[Path, ...] = ()
    """Directories that the sandbox must not read, even if they are inside Python's libraries."""
