"""Migrates a trial's stored arrays from a legacy format to the current format."""

from common.arrays import Array


def migrate_arrays(arrays: dict[str, Array]) -> dict[str, Array]:
    """Return a trial's `arrays` with the keys of the current format.

    Format 1 has `ended` instead of `done`. It lacks `terminated`, which no figure uses, so `ended`
    is also the placeholder for `terminated`.
    """
    if "ended" not in arrays:
        return arrays
    return {"done": arrays["ended"], "terminated": arrays["ended"]} | arrays
