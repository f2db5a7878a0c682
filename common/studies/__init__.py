"""The shared code of `gailkit study`: runs many trials, and reports their curves and metrics."""
