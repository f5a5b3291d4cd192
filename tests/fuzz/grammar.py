"""The lines that programs are made of. `generation.Fields` fills in the braces."""

import functools
import itertools
import re

import numpy as np

from duckgrad.dispatch.overrides import name_of
from tests.samples import collect
from tests.samples.sample import Fixed, Sample

UNARY = [
    "exp", "log", "sqrt", "sin", "cos", "tanh", "abs", "square", "negative", "log1p", "expm1",
    "arctan", "reciprocal", "log2", "floor", "sign", "arcsinh", "cbrt", "exp2",
]  # fmt: skip
BINARY = [
    "add", "subtract", "multiply", "multiply", "divide", "maximum", "minimum", "fmax", "fmin",
    "hypot", "logaddexp", "arctan2",
]  # fmt: skip
WHOLE = [
    "add", "subtract", "multiply", "floor_divide", "remainder", "fmod", "maximum", "minimum",
    "bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift", "less", "equal",
    "logical_and", "logical_xor",
]  # fmt: skip
REDUCTIONS = [
    "sum", "sum", "sum", "mean", "max", "min", "nansum", "nanmean", "nanmax", "var", "nanstd",
]  # fmt: skip

ARITHMETIC = [
    "{new} = np.{unary}({x})",
    "{new} = np.{unary}({x} * {y})",
    "{new} = np.{binary}({x}, {y})",
    "{new} = np.{binary}({y}, {x})",
    "{new} = {x} {sign} {number}",
    "{new} = {x} ** {power}",
    "{new} = np.copysign({x}, np.fmax({y}, -1))",
    "{new} = np.where({x} > {number}, {x}, {y})",
    "{new} = np.where({x} > 0, np.log({x}), {number})",
    "{new} = np.where(np.isnan({x}), 0, {x} * {y})",
    "{new} = np.nan_to_num({x}, posinf=3, neginf=-3)",
    "{new} = np.clip({x}, -1, {y})",
    "{new} = {x}.astype({float})",
    "{new} = {x} > {y}",
    "{new} = {x}[..., None] {sign} {any}.ravel()[:{few}]",
]
INTEGERS = [
    "{new} = np.{whole}({x}, {y})",
    "{new} = np.{whole}({x} > 0, {y} < 1)",
    "{new} = np.{whole}(np.fmin(np.fmax({x} * 40, 0), 127).astype({int}), {few})",
    "{new} = np.fmin(np.fmax({x} * 40, 0), 127).astype({int})",
    "{new} = np.any({x} > 1.9, {axes})",
    "{new} = np.all({x} > -1.9, {axes})",
    "{new} = np.sum({x} > 0, {axes})",
    "{new} = np.argmax({x}, {axis})",
]
REDUCING = [
    "{new} = np.{reduction}({x}, {axes})",
    "{new} = np.{reduction}({x} * {y}, {axes}, keepdims=True)",
    "{new} = {x} {sign} np.{reduction}({x}, {axes}, keepdims=True)",
    "{new} = np.exp({x} - np.max({x}, -1, keepdims=True)) / np.sum({x} ** 2, -1, keepdims=True)",
    "{new} = np.nanmean(({x} - {y}) ** 2)",
    "{new} = np.sqrt(np.nansum({x} ** 2) / np.sum({x} > 0))",
    "{new} = np.prod(1 + {x} / 1024, {axes})",
    "{new} = np.sum({x}, {axes}, where={x} < 1)",
    "{new} = np.cumsum({x}, {axis})",
    "{new} = {x} @ {any}",
    "{new} = {x} @ np.resize({any}, ({x}.shape[-1], {few}))",
    "{new} = np.resize({any}, {x}.shape[-2]) @ {x}",
    "{new} = {x}.mT[..., :{few}, :] @ {x}",
]
VIEWS = [
    "{new} = {x}[{key}]",
    "{new} = {x}[{key}]",
    "{new} = {x}.transpose({order})",
    "{new} = np.flip({x}, {axes})",
    "{new} = {x}.reshape({reshape})",
    "{new} = np.broadcast_to({x}, ({few}, *{x}.shape))",
    "{new} = np.diagonal({x})",
    "{new} = np.lib.stride_tricks.sliding_window_view({x}, {few}, {axis})",
    "{new} = {x}.copy()",
]
MOVES = [
    "{new} = {x}[{along}1:] {sign} {x}[{along}:-1]",
    "{new} = {x}[{along}2:] - 2 * {x}[{along}1:-1] + np.{unary}({x}[{along}:-2])",
    "{new} = np.concatenate([{x}, np.{unary}({x}[{along}:{few}]), {x}[{along}::-2]], {axis})",
    "{new} = np.stack([{x}, {x} * {y}], {axis})",
    "{new} = np.concatenate([{x}[{along}k::9] * k for k in range(9)], {axis})",
    "{new} = np.roll({x}, {few}, {axis})",
    "{new} = np.pad({x}, (1, 2), {mode})",
    "{new} = {x}[{along}{indices}]",
    "{new} = {x}[{along}np.argsort({x}[{lane}], kind='stable')]",
    "{new} = {x}[{x} > 0]",
    "{new} = np.tril({x})",
]
WRITES = [
    "{x}[{key}] = {number}",
    "{x}[{key}] {sign}= {number}",
    "{x}[{key}] = np.{unary}({x}[{key}])",
    "{x}[{key}] += np.broadcast_to({y}, {x}.shape)[{key}]",
    "{x} {sign}= {y}",
    "{x}[{along}1:] += {x}[{along}:-1]",
    "{x}[{along}::-1] = {x}",
    "{x}[{along}0] = {x}[{along}-1] * {x}[{along}1]",
    "{x}[{x} > 1] = {number}",
    "{x}[{along}{indices}] = {x}[{along}{indices}] * 2",
    # NumPy's `at` writes even to a read-only array, so an empty write rules those out.
    "{x}[:0] = 0; np.add.at({x}, np.s_[{along}{indices}], np.sin({x}[{along}{indices}]))",
    "np.multiply({x}, {y}, out={x}, where={x} < 1)",
]
CONTROL = [
    "{new} = {x} * 2 if np.nansum({y} > 0) % 2 else np.sin({x})",
    "{new} = checkpoint(lambda a, b: np.{unary}(a * b) + a)({x}, {y})",
    "{new} = checkpoint(lambda a: np.sum(a * a, {axes}))({x})",
    "{new} = scan(lambda c, r: (np.sin(c) / 2 + r, c * r), {x}[0] / 2, "
    "{x}[:40] / 2, {reverse})[{bit}]",
    "{new} = scan(lambda c, r: (c / 2 + np.mean(r), c), {x} / 2, "
    "{x}[:{few}] / 2, {reverse})[{bit}]",
]
#: `hidden` is masked where `shown` is false, along its first axis.
MASKED = [
    "{new} = np.where(shown.reshape({column}), {tainted}, {number})",
    "{new} = {tainted}[shown]",
    "{new} = np.sum({tainted}, 0, where=shown.reshape({column}))",
    "{new} = np.nansum(np.where(shown.reshape({column}), {tainted}, nan))",
    "{new} = {tainted}; {new}[~shown] = 0",
    "{new} = ({tainted} @ np.resize(x0, (hidden.shape[-1], {few})))[shown]",
]

#: NumPy leaves these open: the sign of a NaN, and what remains of an overwritten input.
_UNSPECIFIED = re.compile("copysign|signbit|overwrite_input")

GROUPS = [ARITHMETIC, ARITHMETIC, INTEGERS, REDUCING, REDUCING, VIEWS, MOVES, WRITES, CONTROL]


def _source(item, slots):
    """Code for an argument of a sample, with a numbered field for each float array."""
    if isinstance(item, np.ndarray) and item.dtype.kind == "f":
        slots.append(item.shape)
        return f"{{{len(slots) - 1}}}"
    item = item.value if isinstance(item, Fixed) else item
    if isinstance(item, np.ndarray | np.generic) and item.size <= 24:
        return f"np.array({item.tolist()}, '{item.dtype}').reshape({item.shape})"
    if type(item) in (list, tuple):
        parts = "".join(f"{_source(each, slots)}, " for each in item)
        return f"[{parts}]" if type(item) is list else f"({parts})"
    if type(item) in (int, float, bool, str, type(None)):
        return repr(item)
    raise NotImplementedError


@functools.cache
def registry_calls():
    """For each of NumPy's functions, its plain samples: code, and the shapes of its fields."""
    calls = {}
    for sample in collect():
        name = name_of(sample.function).replace("numpy.", "np.")
        plain = sample.call.__code__ is Sample(None).call.__code__
        if not (plain and sample.varies and sample.oracle is sample.function):
            continue
        slots = []
        try:
            args = itertools.chain(
                (_source(arg, slots) for arg in sample.args),
                (f"{key}={_source(arg, slots)}" for key, arg in sample.kwargs.items()),
            )
            call = f"{name}({', '.join(args)})"
        except NotImplementedError:
            continue
        if slots and name.startswith("np.") and not _UNSPECIFIED.search(call):
            calls.setdefault(name, []).append((call, slots))
    return [calls[name] for name in sorted(calls)]
