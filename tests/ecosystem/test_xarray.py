import copy

import numpy as np
import pytest
import xarray as xr

import duckgrad as dg
from tests.ecosystem.comparison import GAPS, W, X, Y, assert_value_and_gradient


def labelled(data):
    coords = {"t": np.arange(6.0), "season": ("t", list("abacba"))}
    return xr.DataArray(data, dims=("t", "site")[: data.ndim], coords=coords)


def gappy(a):
    return a + labelled(GAPS)


def assigned(a):
    a = a.copy()
    a.loc[{"t": 2.0}] = a.sel(t=0.0) ** 2
    a *= labelled(W)
    return a


USES = {
    "arithmetic": lambda a: labelled(W) * np.exp(a) / (1 + a.T**2) - a.sel(t=2.0),
    "ufuncs": lambda a: xr.ufuncs.arctan2(a, labelled(Y)) + xr.ufuncs.power(abs(-a), 3),
    "skipna": lambda a: gappy(a).mean("t") + gappy(a).std("t", ddof=1) + gappy(a).var("t"),
    "skipna extrema": lambda a: gappy(a).max("t") - gappy(a).min("t") + gappy(a).median("t"),
    "min_count": lambda a: gappy(a).sum("site", min_count=3) + gappy(a).prod("site"),
    "no skipna": lambda a: sum(
        getattr(a, name)("t", skipna=False) for name in ("sum", "prod", "mean", "max", "median")
    ),
    "ddof": lambda a: a.std("t", skipna=False, ddof=1) + a.var(skipna=False, ddof=2),
    "loss with gaps": lambda a: ((a - labelled(GAPS)) ** 2).mean(),
    "cumulative": lambda a: gappy(a).cumsum("t") + a.cumprod("site", skipna=False),
    "quantile": lambda a: gappy(a).quantile([0.3, 0.6], "t") + a.quantile(0.4, "t", skipna=False),
    "count": lambda a: a * gappy(a).count("t") * a.argmax("t"),
    "numpy reductions": lambda a: np.mean(a) * np.std(a, 0) + np.max(a) * np.any(a > 1),
    "where and fillna": lambda a: a.where(a > 1).fillna(a.mean("t")),
    "xr.where": lambda a: xr.where(labelled(Y) > 1, a, 0) + xr.where(a > 1, 2.0, a),
    "where with drop": lambda a: a.where(a.t > 2, drop=True),
    "dropna": lambda a: gappy(a).dropna("t"),
    "combine_first": lambda a: gappy(a).combine_first(a * 2),
    "clip and round": lambda a: a.clip(0.8, 1.5) * a.round(1),
    "groupby": lambda a: gappy(a).groupby("season").mean(),
    "groupby anomaly": lambda a: a.groupby("season") - a.groupby("season").mean(),
    "groupby map": lambda a: a.groupby("season").map(lambda g: g / g.sum()),
    "groupby_bins": lambda a: a.groupby_bins("t", [-1, 2, 6]).sum(),
    "resample": lambda a: (
        a.assign_coords(t=xr.date_range("2000-01-01", periods=6)).resample(t="2D").mean()
    ),
    "weighted": lambda a: gappy(a).weighted(labelled(W)).mean("t"),
    "weighted spread": lambda a: a.weighted(labelled(W)).std("t"),
    "weights": lambda a: labelled(Y).weighted(a).mean("t"),
    "rolling": lambda a: gappy(a).rolling(t=3, min_periods=1).mean(),
    "rolling centred": lambda a: a.rolling(t=3, center=True).std() + a.rolling(t=2).max(),
    "rolling windows": lambda a: a.rolling(t=2).construct("window", fill_value=0.0),
    "coarsen": lambda a: a.drop_vars("season").coarsen(t=4, boundary="pad").mean(),
    "shift and roll": lambda a: a.shift(t=1) * a.roll(t=2) + a.diff("t"),
    "pad": lambda a: a.drop_vars("season").pad(site=(1, 2), mode="reflect"),
    "calculus": lambda a: a.differentiate("t") + a.integrate("t") + a.cumulative_integrate("t"),
    "dot": lambda a: xr.dot(a, labelled(Y), dim="t") + a @ a,
    "cross": lambda a: xr.cross(a, labelled(Y), dim="site"),
    "correlation": lambda a: xr.corr(a, labelled(GAPS), "t") + xr.cov(a, a**2, "t"),
    "polyval": lambda a: xr.polyval(a, xr.DataArray([1.0, 2, 3], {"degree": [0, 1, 2]})),
    "concat": lambda a: xr.concat([a, labelled(Y), a * a], "run"),
    "stack": lambda a: a.stack(z=("t", "site")).unstack("z").expand_dims("run").squeeze(),
    "select": lambda a: a.isel(t=[4, 0, 0], site=[2, 1]).sortby("t"),
    "reindex": lambda a: a.drop_vars("season").reindex(t=[1.0, 2.5, 4.0]),
    "align": lambda a: sum(xr.align(a[:4], a[2:], join="outer", fill_value=0.0)),
    "broadcast": lambda a: xr.broadcast(a[:, 0], labelled(Y))[0],
    "assignment": assigned,
    "astype": lambda a: a.astype(complex).real * xr.ones_like(a) + xr.full_like(a, 2),
    "dataset": lambda a: xr.Dataset({"u": a, "v": gappy(a)}).mean("t").to_dataarray(),
    "apply_ufunc": lambda a: xr.apply_ufunc(
        np.sort, a, input_core_dims=[["t"]], output_core_dims=[["t"]]
    ),
}


@pytest.mark.parametrize("name", USES)
def test_a_gradient_flows_through(name):
    assert_value_and_gradient(lambda x: USES[name](labelled(x)).data)


@pytest.mark.parametrize("combine", [lambda x, a: x * a, np.multiply, lambda x, a: a * x])
def test_a_tensor_yields_so_that_labels_survive(combine):
    assert_value_and_gradient(lambda x: combine(x, labelled(Y)).sum("t").data)


def test_an_update_in_place_by_a_data_array_reaches_the_tensor():
    def f(x):
        total = alias = x * x
        alias += labelled(x)
        return total

    assert_value_and_gradient(f)


def test_asarray_takes_the_tensor_out():
    np.testing.assert_array_equal(dg.grad(lambda x: dg.asarray(labelled(x) * Y).sum())(X), Y)


def test_a_deep_copy_of_a_model_has_leaves_of_its_own():
    model = {"weights": labelled(dg.tensor(W, requires_grad=True))}
    twin = copy.deepcopy(model)
    twin["weights"].sum().data.backward()
    assert model["weights"].data.grad is None
    assert twin["weights"].data.grad.tolist() == [1] * 6


def test_values_will_not_drop_a_gradient():
    with pytest.raises(dg.GradientLostError):
        labelled(dg.tensor(X, requires_grad=True)).to_numpy()
