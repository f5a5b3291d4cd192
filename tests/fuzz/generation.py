"""Drawing programs. Each line is run on NumPy as it is drawn, and kept only if NumPy takes it."""

import math
import random
import re
import warnings

import numpy as np

from tests.fuzz import grammar
from tests.fuzz.programs import LAYOUTS, NUMPY, Input, Program, code

_MOST_ELEMENTS = 300_000
_NEEDS_FULL_RANK = re.compile(r"np\.(linalg|poly|roots|cov|corrcoef)")
_DTYPES = ["f8"] * 9 + ["f4"] * 3 + ["i8", "i4", "i1", "u1", "?"]


def _small_shape(rng):
    return tuple(
        rng.choice([0, 1, 1, *[2, 3, 4, 5] * 4]) for _ in range(rng.choice([0, 1, 1, 2, 2, 2, 3]))
    )


def _large_shape(rng):
    """Past the size of small kernels, and often past that of threads, with ragged tails."""
    size = rng.choice([1100, 1100, 5000, 5000, 20_000, 20_000, 80_000])
    shape = [
        rng.choice([1, 2, 3, 5, 8, 9, 16, 31, 64, 100])
        for _ in range(rng.choice([0, 1, 1, 1, 2, 3]))
    ]
    while math.prod(shape) > size:
        shape.pop()
    longest = size // math.prod(shape) + rng.randrange(1, 9)
    shape.insert(
        rng.choice([0, rng.randint(0, len(shape))]), rng.choice([longest, longest | 31]) + 1
    )
    return tuple(shape)


def _is_array(x):
    return isinstance(x, np.ndarray | np.generic) and x.dtype.kind in "fiub" and x.dtype != "e"


class Fields(dict):
    """The fields of one line, each drawn when first used, to suit the variable `x`."""

    def __init__(self, rng, scope, names, x, new):
        super().__init__(x=x, new=new)
        self.rng, self.scope, self.names, self.shape = rng, scope, names, scope[x].shape

    def __missing__(self, field):
        options = self.CHOICES.get(field)
        self[field] = self.rng.choice(options) if options else getattr(self, f"_{field}")()
        return self[field]

    CHOICES = {  # noqa: RUF012
        "unary": grammar.UNARY,
        "binary": grammar.BINARY,
        "whole": grammar.WHOLE,
        "reduction": grammar.REDUCTIONS,
        "sign": "+-*/",
        "number": [0, 1, 2, -1, 0.5, -0.3, 1.7],
        "power": [0, 1, 2, 2, 3, -1, -2, 0.5, 1.5],
        "few": [1, 2, 3, 4, 7],
        "bit": [0, 1],
        "reverse": ["reverse=False", "reverse=True"],
        "float": ["'f4'", "'f8'"],
        "int": ["'i1'", "'i2'", "'i4'", "'i8'", "'u1'", "'u4'", "'u8'"],
        "mode": ["'constant'", "'edge'", "'wrap'", "'reflect'"],
    }

    def _any(self):
        return self.rng.choice(self.names)

    def _y(self):
        def fits(name):
            pairs = list(zip(self.scope[name].shape[::-1], self.shape[::-1]))
            stretch = math.prod(m for m, n in pairs if n == 1) * math.prod(self.shape)
            return all(m == n or 1 in (m, n) for m, n in pairs) and stretch <= _MOST_ELEMENTS

        return self.rng.choice([name for name in self.names if fits(name)])

    def _axis(self):
        return self.rng.randrange(len(self.shape))

    def _along(self):
        return ":, " * self["axis"]

    def _lane(self):
        return ", ".join(":" if k == self["axis"] else "0" for k in range(len(self.shape)))

    def _axes(self):
        axes = tuple(k for k in range(len(self.shape)) if self.rng.random() < 0.5)
        return axes or self.rng.choice([None, -1])

    def _order(self):
        return self.rng.sample(range(len(self.shape)), len(self.shape))

    def _reshape(self):
        return self.rng.choice(
            [(-1,), self.shape[::-1], (-1, *self.shape[-1:]), (*self.shape[:1], -1)]
        )

    def _key(self):
        def item(n):
            low, high = sorted(self.rng.randint(0, n) for _ in range(2))
            slices = [":", ":", "1:", ":-1", "::-1", "::2", "-2::-3", f"{low}:{high}", "None, :"]
            return self.rng.choice([*slices, str(low - n)])

        return ", ".join(
            [*map(item, self.shape), "..."][: self.rng.randint(1, len(self.shape) + 1)]
        )

    def _indices(self):
        n = self.shape[self["axis"]]
        return f"pattern({self.rng.choice([3, n, n + 5])}, {2 * n}, {self.rng.randrange(9)}) - {n}"

    def _column(self):
        return (-1, *[1] * (len(self.shape) - 1))

    def _tainted(self):
        text = "hidden"
        for _ in range(self.rng.randint(1, 3)):
            unary, binary = self.rng.choice(grammar.UNARY), self.rng.choice(grammar.BINARY)
            operands = self.rng.sample([text, self.rng.choice(["x0", "x1"])], 2)
            text = f"np.{unary}(np.{binary}({', '.join(operands)}))"
        return text


class _Draft:
    def __init__(self, rng, inputs, seed):
        self.rng, self.lines = rng, []
        self.program = Program(inputs, (), (), seed)
        self.scope = NUMPY | dict(zip(inputs, self.program.arguments(self.program.values())))
        self.names = [name for name in inputs if name.startswith("x")]

    def pick(self):
        return self.rng.choice(self.names + self.names[-2:] * 2)

    def from_template(self, template, new, x=None):
        return template.format_map(Fields(self.rng, self.scope, self.names, x or self.pick(), new))

    def from_registry(self, new):
        call, shapes = self.rng.choice(self.rng.choice(grammar.registry_calls()))
        x = self.pick()
        if self.rng.random() < 0.5:
            operands = [f"np.resize({self.pick()}, {shape})" for shape in shapes]
            if _NEEDS_FULL_RANK.match(call):  # which the repeats of `resize` would not have
                operands = [
                    f"{text} + (pattern({shape}, 999, {k}) / 500).astype('f4')"
                    for k, (text, shape) in enumerate(zip(operands, shapes))
                ]
            call = call.format(*operands)
        else:
            call = call.format(x, *(self.from_template("{y}", new, x) for _ in shapes[1:]))
        result = eval(call, self.scope)
        # Here NumPy picks its dtype, or its formula, by whether a lane is degenerate.
        if (
            re.match("np.(nanquantile|nanpercentile|gradient)", call)
            and not np.isfinite(result).all()
        ):
            raise ValueError(call)
        part = f"[{self.rng.randrange(len(result))}]" if isinstance(result, tuple | list) else ""
        return f"{new} = {call}{part}"

    def attempt(self, draw):
        new = f"v{len(self.lines)}"
        try:
            line = draw(new)
            exec(code(line), self.scope)
        except Exception:  # NumPy refuses it, or no field fits
            self.scope.pop(new, None)
            return
        if new in self.scope:
            if not _is_array(made := self.scope[new]) or made.size > _MOST_ELEMENTS:
                del self.scope[new]
                return
            self.names.append(new)
        self.lines.append(line)


def generate(seed, large=False, single=False):
    """The program with this seed. A `large` one is for the compiler's loops, tiles and threads."""
    rng = random.Random(seed)
    shape = (_large_shape if large else _small_shape)(rng)
    dtypes = ["f4"] if single else rng.choice([["f8"], ["f8"], ["f4"], _DTYPES, _DTYPES])

    def draw_input(shape):
        specials = rng.choice(["", "", "", "nan", "nan", "all"])
        return Input(shape, rng.choice(dtypes), rng.choice(["C", "C", *LAYOUTS]), specials)

    inputs = {"x0": draw_input(shape)}
    for name in ["x1", "x2"][: rng.randint(1, 2)]:
        narrower = tuple(rng.choice([n, n, 1]) for n in shape)
        inputs[name] = draw_input(narrower[rng.choice([0, rng.randint(0, len(shape))]) :])
    if masks := len(shape) > 1 and rng.random() < 0.4:
        inputs |= {"hidden": Input(shape, rng.choice(dtypes[:12])), "shown": Input(shape[:1], "?")}

    draft = _Draft(rng, inputs, seed)
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        if masks:
            draft.attempt(
                lambda new: draft.from_template(rng.choice(grammar.MASKED), new, "hidden")
            )
        length = rng.randint(2, 8)
        while len(draft.lines) < length:
            if not large and rng.random() < 0.3:
                draft.attempt(draft.from_registry)
            else:
                draft.attempt(
                    lambda new: draft.from_template(rng.choice(rng.choice(grammar.GROUPS)), new)
                )
    # Whatever no later line uses is an output, so that no line is dead.
    text = " ".join(line.partition(" = ")[2] for line in draft.lines)
    unused = [name for name in draft.names if name[0] == "v" and name not in text]
    outputs = dict.fromkeys([*unused, draft.names[-1], *rng.sample(draft.names, rng.randint(0, 1))])
    return Program(inputs, tuple(draft.lines), tuple(outputs), seed)
