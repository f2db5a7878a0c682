"""Corrections to hidden tests that releases have recorded, or that courses have copied."""

from __future__ import annotations

from collections.abc import Mapping

CORRECTIONS = {
    # The exact gradient step failed this assertion under 4% of secrets.
    b"assert downhill and np.all(case.move != 0), case.mistake()": (
        b"assert close(case.move, slope(case.start, case.rows), 1e-3) "
        b"or (downhill and np.all(case.move != 0)), case.mistake()"
    ),
}
"""The replacement for each faulty statement.

A replacement runs inside the recorded file, so it uses that file's names, and not the current ones.
"""


def correct_checks(checks: Mapping[str, bytes]) -> dict[str, bytes]:
    """Return the files in `checks`, by name, with all `CORRECTIONS` applied."""
    corrected = dict(checks)
    for faulty, replacement in CORRECTIONS.items():
        corrected = {name: data.replace(faulty, replacement) for name, data in corrected.items()}
    return corrected
