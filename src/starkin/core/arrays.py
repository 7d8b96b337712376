"""The type of NumPy arrays in annotations."""

from typing import Any

import numpy as np

type Array = np.ndarray[Any, Any]
