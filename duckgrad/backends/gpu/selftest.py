"""The test that a device passes before it is used: its kernels must see NaN and infinity."""

import numpy as np

from duckgrad.backends.gpu.codegen import launches, parallel
from duckgrad.backends.gpu.device import Device
from duckgrad.dtypes import FLOAT32
from duckgrad.errors import DeviceError
from duckgrad.kernels import interpreter, ir
from duckgrad.kernels.expressions import Expr, apply, cast, where


def _cases(x: Expr, y: Expr) -> dict[str, Expr]:
    """Return the expressions to test, each under the name that a failure reports."""
    binary = ("multiply", "times", "divide", "less", "less_equal", "equal", "maximum", "minimum")
    return {op: apply(op, x, y) for op in binary} | {
        "isnan": apply("isnan", x),
        "isnan of a sum": apply("isnan", x + y),
        "isinf": abs(x).eq(np.inf),
        "a product with zero": x * 0,
        "x - x": x - x,
        "where": where(apply("isnan", x), y, x),
        "log": apply("log", x),
        "exp": apply("exp", x),
        "sqrt": apply("sqrt", x),
    }


def check(device: Device) -> None:
    """Raise unless one kernel on `device` treats special values as the interpreter does."""
    values = np.array([0, 1, -2, np.inf, -np.inf, np.nan], FLOAT32)
    n = len(values)
    given = ir.Buffer(n, FLOAT32)
    cases = _cases(*(ir.load(given, ir.Address(0, strides)) for strides in ((1, 0), (0, 1))))
    out = ir.Buffer(len(cases) * n * n, FLOAT32)
    stores = [
        ir.Store(out, ir.Address(k * n * n, (n, 1)), cast(value, FLOAT32))
        for k, value in enumerate(cases.values())
    ]
    loop, dialect = ir.Loop((n, n), tuple(stores)), device.driver.dialect
    want = np.zeros(out.size, FLOAT32)
    memory = {given: device.upload(values), out: device.upload(want)}
    interpreter.run(ir.Kernel([loop]), {given: values, out: want})

    launch = launches.launch(parallel.stages(loop, dialect), {}, dialect)
    parameters = device.parameters(launch, [0, 0, 0])
    device.run(launch, [parameters, device.allocate(0), *(memory[b] for b in launch.bound)])
    got = device.read(memory[out], 0, out.size, FLOAT32)
    right = np.isclose(got, want, equal_nan=True).reshape(len(cases), -1).all(axis=1)
    if wrong := [name for name, is_right in zip(cases, right) if not is_right]:
        raise DeviceError(
            f"it fails the NaN self-test ({', '.join(wrong)}), so its gradients could be wrong. "
            "Use device='cpu'."
        )
