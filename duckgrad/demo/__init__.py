"""The demo: a trend and a seasonal cycle, fitted to a record of CO2 that has gaps."""

import timeit
from collections.abc import Callable
from importlib import resources
from typing import Any

import numpy as np
from numpy.typing import NDArray

import duckgrad as dg
from duckgrad.core import devices
from duckgrad.core.values import Array

CREDIT = "Keeling and Whorf (2004), Carbon Dioxide Information Analysis Center"

#: The level, slope and bend of the trend; then amplitude and phase, yearly and half-yearly.
START = np.array([0.0, 10.0, 0.0, 1.0, 0.0, 0.5, 0.0])


def record() -> tuple[NDArray[Any], NDArray[Any]]:
    """The date of each week in years, and its CO2 in ppm, which is NaN where it is missing."""
    lines = resources.files(__name__).joinpath("mauna_loa_co2.csv").read_text("ascii").splitlines()
    dates, readings = zip(*(line.split(",") for line in lines[1:]))
    years = 1970 + np.array(dates, "datetime64[D]").astype(float) / 365.2425
    return years, np.array([float(reading or "nan") for reading in readings])


def trend(p: Array, t: Array) -> Array:
    return p[0] + p[1] * t + p[2] * t**2


def cycle(p: Array, angle: Array) -> Array:
    return p[3] * np.sin(angle + p[4]) + p[5] * np.sin(2 * angle + p[6])


def loss(p: Array, t: Array, angle: Array, y: Array) -> Array:
    return np.nanmean((trend(p, t) + cycle(p, angle) - y) ** 2)


def _duration(call: Callable[[], Any]) -> float:
    """The time of one call, in microseconds."""
    return min(timeit.repeat(call, number=10, repeat=5)) / 10 * 1e6


def _row(values: NDArray[Any]) -> str:
    return " ".join(f"{value:8.3f}" for value in values)


def run(device: str = "cpu", plot: str | None = None) -> None:
    """Fit the record on `device`, print what was found, and draw it to the file `plot`."""
    from scipy.optimize import minimize

    years, co2 = record()
    level = np.nanmean(co2)
    # Centred and scaled, so that float32 is enough.
    t = (years - years.mean()) / (np.ptp(years) / 2)
    columns = (t, 2 * np.pi * (years % 1), co2 - level)
    dtype = devices.default_float(device).type
    data = [dg.tensor(column.astype(dtype), device=device) for column in columns]

    def for_scipy(function: Callable[..., Any]) -> Callable[..., Any]:
        def objective(p: NDArray[Any]) -> tuple[float, NDArray[Any]]:
            value, gradient = function(dg.tensor(p.astype(dtype), device=device), *data)
            return value.item(), gradient.numpy().astype(float)

        return objective

    eager = for_scipy(dg.value_and_grad(loss))
    compiled = for_scipy(dg.jit(dg.value_and_grad(loss)))
    fit = minimize(compiled, START, jac=True, method="BFGS", tol=np.finfo(dtype).eps ** 0.4)
    rise = (trend(fit.x, t[-1]) - trend(fit.x, t[0])) / np.ptp(years)
    amplitude = np.ptp(cycle(fit.x, np.linspace(0, 2 * np.pi, 366))) / 2

    gradient, steps = compiled(START)[1], 1e-5 * np.eye(START.size)
    numeric = [(loss(START + h, *columns) - loss(START - h, *columns)) / 2e-5 for h in steps]
    error = np.max(abs(gradient - numeric)) / np.max(abs(gradient))
    with dg.ieee_gradients():
        ieee = eager(START)[1]
    slow, fast = _duration(lambda: eager(START)), _duration(lambda: compiled(START))

    print(f"Weekly CO2 at Mauna Loa, {int(years[0])} to {int(years[-1])}: {CREDIT}")
    print(
        f"{co2.size:,} weeks, {np.isnan(co2).sum()} of them missing; {dtype.__name__} on {device}"
    )
    print("\nloss = np.nanmean((trend(p, t) + cycle(p, angle) - y) ** 2)\n")
    report = {
        "rise": f"{rise:.3f} ppm a year, on average",
        "seasonal amplitude": f"{amplitude:.3f} ppm, half of peak to trough",
        "residual": f"{np.sqrt(fit.fun):.3f} ppm rms, after {fit.nit} steps of BFGS",
        "gradient at the start": _row(gradient),
        "plain IEEE gradient": _row(ieee),
        "finite differences": f"agree to {error:.1e} of the largest element",
        "value and gradient": f"eager {slow:.0f} us, compiled {fast:.0f} us ({slow / fast:.1f}x)",
    }
    for label, text in report.items():
        print(f"{label:<23}{text}")
    if plot is not None:
        smooth = level + trend(fit.x, t)
        draw(plot, years, co2, smooth, smooth + cycle(fit.x, columns[1]))
        print(f"\nThe plot is in {plot}")


def draw(path: str, years: Array, co2: Array, smooth: Array, fitted: Array) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 5.5), layout="constrained")
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(3, 1))
    gaps = np.isnan(co2)
    top.plot(years, co2, ".", color="0.55", markersize=2.5, label="weekly reading")
    top.plot(years, fitted, color="C0", linewidth=0.8, label="fit")
    top.plot(years, smooth, color="C1", linewidth=1, label="trend")
    top.plot(years[gaps], np.full(gaps.sum(), np.nanmin(co2) - 3), "C3|", label="missing week")
    top.set(title="CO$_2$ at Mauna Loa", ylabel="ppm")
    top.legend(frameon=False)
    bottom.plot(years, co2 - fitted, color="0.4", linewidth=0.6)
    bottom.set(xlabel=f"year\nData: {CREDIT}", ylabel="residual, ppm")
    figure.savefig(path, dpi=120)
