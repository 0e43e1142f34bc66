"""A tuned value that depends on a measure."""

from collections.abc import Mapping

import numpy as np

from mailfilter.model.census import Numbers

# The value at some points of the measure, in rising order. Between two points it changes evenly,
# and beyond the ends it stays.
Ramp = Mapping[float, float]


def value_at(ramp: Ramp | float, measure: Numbers) -> Numbers:
    if isinstance(ramp, int | float):
        return ramp
    return np.interp(measure, list(ramp), list(ramp.values()))
