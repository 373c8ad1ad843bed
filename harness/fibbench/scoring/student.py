"""Student's t distribution. Importing SciPy's would double the time of a cached run."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

_MOST_DEGREES = 1000
# With t = sqrt(df) tan(angle), the angle's density is cos(angle) ** (df - 1).
_ANGLES = np.linspace(np.pi / 2, 0, 8193)


def whole_degrees(degrees: float) -> int:
    # The nudge keeps 16.9999999 and 17.0 together, whatever the CPU's rounding.
    return int(min(max(degrees + 1e-6, 1), _MOST_DEGREES))


@lru_cache(maxsize=256)
def _tails(degrees: int) -> np.ndarray:
    density = np.cos(_ANGLES) ** (degrees - 1)
    area = np.concatenate([[0], np.cumsum(density[1:] + density[:-1])])
    return area / area[-1]


def two_sided_p(t: float, degrees: int) -> float:
    angle = np.arctan(abs(t) / np.sqrt(degrees))
    return float(np.interp(-angle, -_ANGLES, _tails(degrees)))


@lru_cache(maxsize=_MOST_DEGREES)
def critical_value(degrees: int) -> float:
    """The t that holds 95 % between itself and its negative."""
    return float(np.sqrt(degrees) * np.tan(np.interp(0.05, _tails(degrees), _ANGLES)))
