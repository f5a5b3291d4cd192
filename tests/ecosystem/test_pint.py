import copy

import numpy as np
import pint
import pytest

import duckgrad as dg
from tests.ecosystem.comparison import GAPS, Y, assert_value_and_gradient

units = pint.UnitRegistry()
Quantity = units.Quantity


def in_place(x):
    length = Quantity(x * 1, "km")
    length += Quantity(Y, "m")
    length[0] = Quantity(2.0, "mile")
    length.ito("m")
    return length


USES = {
    "speed": lambda x: np.sqrt(np.mean((Quantity(x, "km") / Quantity(Y, "h")) ** 2, axis=0)),
    "unit on the right": lambda x: x * units.km + Y * units.m,
    "unit on the left": lambda x: units.km / x,
    "quantity on the right": lambda x: np.multiply(x / Quantity(Y, "km"), 2),
    "offset": lambda x: Quantity(x, "degC").to("K"),
    "angle": lambda x: np.sin(Quantity(x, "degree")),
    "scalar": lambda x: Quantity(x[0, 0], "km") * Quantity(x.sum(), "s"),
    "gaps": lambda x: np.nanmean(Quantity(x + GAPS, "km"), axis=0),
    "methods": lambda x: Quantity(x, "km").T.reshape(-1).cumsum() + Quantity(x, "m").max(),
    "join": lambda x: np.concatenate([Quantity(x, "km"), Quantity(Y, "m")]),
    "where": lambda x: np.where(Y > 1, Quantity(x, "km"), Quantity(x * x, "m")),
    "calculus": lambda x: np.trapezoid(Quantity(x, "m/s"), dx=Quantity(2, "min")),
    "products": lambda x: Quantity(x, "N").T @ Quantity(Y, "m") + np.dot(x.T * units.J, x),
    "copy": lambda x: copy.copy(Quantity(x, "km")),
    "in place": in_place,
}


@pytest.mark.parametrize("name", USES)
def test_a_gradient_flows_through(name):
    assert_value_and_gradient(lambda x: USES[name](x).to_base_units().magnitude)


def test_units_are_still_checked():
    with pytest.raises(pint.DimensionalityError):
        dg.ones(2) + Quantity(np.ones(2), "m")
