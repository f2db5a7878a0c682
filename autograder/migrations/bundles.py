"""Upgrades the manifest of a `record.zip`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from common.labs import KIT_ROOT

FORMAT_1_PROBES = Path(__file__).with_name("format_1_probes")
ANSWER_FORMATS = {"code": "function", "lines": "text", "written": "text", "curve": "none"}
"""The answer format of each task kind. Up to format 2, dropped tasks stored the kind instead."""


def upgrade_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    """Upgrade `manifest`, the content of `record.json` plus `files` and `checks`, to format 3."""
    if manifest["format"] < 2:
        manifest["checks"] = _read_format_1_checks()
    if manifest["format"] < 3:
        for release in manifest.get("related_releases", {}).values():
            release["dropped_tasks"] = [
                [name, number, ANSWER_FORMATS.get(kind, kind), *rest]
                for name, number, kind, *rest in release["dropped_tasks"]
            ]
    return manifest | {"format": 3}


def _read_format_1_checks() -> dict[str, bytes]:
    """Return the installed hidden tests and the format 1 probes, keyed by `LAB/FILE` path."""
    checks = {}
    for path in sorted(KIT_ROOT.glob("autograder/labs/*/*.*")):
        if not path.name.startswith(("probe", "catalogue")):
            checks[f"{path.parent.name}/{path.name}"] = path.read_bytes()
    for path in sorted(FORMAT_1_PROBES.glob("*/probe.py")):
        checks[f"{path.parent.name}/{path.name}"] = path.read_bytes()
    return checks
