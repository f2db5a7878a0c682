"""The type of a NumPy array, for annotations."""

from typing import Any

import numpy.typing as npt

Array = npt.NDArray[Any]
