"""Reads the downloads and fills the gradebooks of learning management systems (LMS).

All code that is specific to one LMS is in one module of `adapters/`. To add an LMS, see
`LMSAdapter`.
"""

from __future__ import annotations

import functools
import importlib
import pkgutil

from autograder.lms import adapters
from autograder.lms.adapter import LMSAdapter


@functools.cache
def load_adapters() -> dict[str, LMSAdapter]:
    """Return all adapters, keyed by module name, which is also the value of `--layout`."""
    names = sorted(module.name for module in pkgutil.iter_modules(adapters.__path__))
    return {name: importlib.import_module(f"{adapters.__name__}.{name}").ADAPTER for name in names}


def get_adapter(layout: str) -> LMSAdapter:
    """Return the adapter named `layout`, or a base `LMSAdapter` if `layout` names no LMS."""
    return load_adapters().get(layout, LMSAdapter())
