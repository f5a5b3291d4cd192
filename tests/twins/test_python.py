"""With nothing recording, a twin does what its function does."""

import collections
import contextlib
import dataclasses
import enum
import functools
import importlib
import io
import operator
import sys
import traceback
import warnings
import weakref

import numpy as np
import pytest

import duckgrad as dg
from duckgrad.twins import making, sessions

LOG = []
COUNT = 0


def seen(value):
    LOG.append(value)
    return value


class Loud:
    """Logs each special method that is called on it."""

    def __init__(self, name, gives=NotImplemented):
        self.__name, self.gives = name, gives

    def __repr__(self):
        return self.__name

    def _log(method):
        def logged(self, *args):
            LOG.append((self.__name, method, repr(args)))
            return self.gives

        return logged

    for _name in "add radd iadd mul rmul lt gt eq neg contains getitem setitem delitem".split():  # noqa: SIM905
        vars()[f"__{_name}__"] = _log(_name)


class Louder(Loud):
    def __radd__(self, other):
        return seen("subclass first")


class Properties:
    shared = 1

    @property
    def missing(self):
        raise AttributeError("no")

    @functools.cached_property
    def once(self):
        return seen([1])

    @classmethod
    def made(cls):
        return cls()

    @staticmethod
    def alone(x):
        return x

    def __getattr__(self, name):
        return seen(f"fallback {name}")


class Child(Properties):
    __slots__ = ("slot",)

    def __init__(self):
        self.slot = self.__private = super().shared

    @property
    def missing(self):
        return super().made, self.__private


@dataclasses.dataclass(frozen=True)
class Record:
    a: int
    b: list = dataclasses.field(default_factory=list)
    scale: dataclasses.InitVar[int] = 2

    def __post_init__(self, scale):
        self.b.append(self.a * scale)


class Countdown:
    def __init__(self, n):
        self.n = n

    def __iter__(self):
        return self

    def __next__(self):
        if not self.n:
            raise StopIteration
        self.n -= 1
        return np.ma.masked if self.n == 1 else self.n


class Colour(enum.Enum):
    RED = 1


def order_of_evaluation():
    box = Loud("box", 1)
    seen(box)[seen(1) : seen(2), ...] = seen("value")
    seen(box)[seen(3)] += seen(4)
    seen(box).gives, seen(box)[seen(5)] = seen(6), seen(7)
    del seen(box)[seen(8)], box.gives
    return seen(max)(seen(1), *seen([2]), key=seen(abs), **seen({}))


def operators():
    a, b = Loud("a"), Loud("b", "result")
    a += b
    found = [a, Loud("a") + b, 2 * b, Loud("a") < b, -b, 1 in b, 1 not in b, b + Louder("c")]
    return found, Loud("a") == Loud("a"), Loud("a") != b, [1] * b, operator.add(b, 1)


def unsupported_operands():
    return Loud("a") + 1


def unsupported_in_place():
    a = Loud("a")
    a += Loud("b")


def unsupported_comparison():
    return Loud("a") < 1


def chains_and_tests():
    return seen(1) < seen(0) < seen(2), seen(0) or seen([]) or seen(3), seen(1) if seen("") else 2


def attributes():
    thing, child = Properties.made(), Child()
    found = thing.missing, thing.once is thing.once, thing.alone(1), thing.other, child.slot
    return found, child.missing[1], getattr(thing, "x", 0), hasattr(1, "x"), sorted(vars(child))


def records():
    pair = collections.namedtuple("Pair", "x y")(1, y=2)
    return Record(3), dataclasses.replace(Record(1), a=2, scale=5), pair._replace(x=0), Colour(1)


def frozen():
    Record(1).a = 2


def scopes():
    global COUNT
    total, COUNT = 0, 0

    def bump(by=seen(2), *, more=1):  # noqa: B008
        nonlocal total
        total += by + more

    bump()
    squares = {k: (last := k * k) for k in range(3) if k != total}
    COUNT += 1
    return sorted(locals()), total, squares, last, COUNT, eval("total + 1")


def generators():
    def inner():
        try:
            seen((yield 1))
            yield from (2, 3)
        finally:
            seen("closed")

    items = inner()
    return next(items), items.send("sent"), list(items), list(Countdown(3)), next(items, "end")


def unpacking():
    (a, (b, *c)), [d] = [(1, iter("xyz")), {4: 5}]
    return a, b, c, d, [*c, *range(2)], {**seen({1: 2}), **collections.UserDict(k=1)}


def too_few():
    a, b = np.zeros(1)
    return a, b


def contexts():
    @contextlib.contextmanager
    def managed():
        try:
            yield seen("in")
        except KeyError:
            seen("caught")

    with managed() as name, contextlib.suppress(ValueError):
        raise KeyError(name)
    return f"{name!r:>{len(name) + 4}}"


def matching():
    match Record(1), [1, 2]:
        case Record(a=a), [first, *rest] if seen(a):
            return first, rest


def defaults():
    counts = collections.defaultdict(list)
    counts["a"].append(1)
    return counts, collections.Counter("aab")["z"], sum([0.1] * 10), sum([1], start=2)


def in_place_arrays():
    a = b = np.arange(4.0)
    a[1:] += a[:-1]
    a *= 2
    np.add(a, 1, a)
    for k, x in enumerate(a):
        a[(k + 1) % 4] = x
    return a is b, a.tolist(), np.add(1, 2, out=...).shape, np.diff(LOG, n=0) is LOG


def subclasses():
    m = np.ma.masked_less([1.0, 2.0], 2)
    return repr(m * 2 + np.ones(2)), format(np.ma.masked), repr(np.sum(m)), repr(m.view(np.ndarray))


def objects():
    a = np.array([[2], [1]], object)
    a.sort()
    return a.tolist(), np.vectorize(lambda _: a, otypes=[object])(None).item() is a


def printing():
    print(1, "a", sep="-", file=(file := io.StringIO()))
    return file.getvalue(), "%s %.1f" % ("a", 2)  # noqa: UP031


def deep(n=600):
    return n and 1 + deep(n - 1)


def freeing():
    thing = Properties()
    thing.held = [Loud("held")]
    reference = weakref.ref(thing)
    del thing
    return reference()


def wrong_arguments():
    return seen(1, 2)


def error_on_a_later_line():
    return (
        np.ones(2)
        .reshape(2)
        .no_such_method(  # the error points here
            1
        )
    )


def error_in_a_constructor():
    return Countdown(1), Record(None)


def warns():
    def deprecated():
        warnings.warn("old", stacklevel=2)

    class Old:
        def __init__(self):
            warnings.warn("older", stacklevel=2)

    deprecated(), Old()
    return float(np.log(np.float64(0)) + 1 / np.float64(0))


CASES = [
    *(order_of_evaluation, operators, unsupported_operands, unsupported_in_place, attributes),
    *(unsupported_comparison, chains_and_tests, records, frozen, scopes, generators, unpacking),
    *(too_few, contexts, matching, defaults, in_place_arrays, subclasses, objects, printing, deep),
    *(freeing, wrong_arguments, error_on_a_later_line, error_in_a_constructor, warns),
]


def outcome(function):
    """All that a caller can see of a call: its result or error, its log, and its warnings."""
    LOG.clear()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = repr(function())
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)[1:]
            result = repr(error), [(f.name, f.lineno) for f in frames if f.filename == __file__]
    return result, repr(LOG), [(str(w.message), w.filename, w.lineno) for w in caught]


@pytest.mark.parametrize("alert", [False, True], ids=["short cuts", "no short cuts"])
@pytest.mark.parametrize("function", CASES)
def test_a_twin_cannot_be_told_from_its_function(function, alert):
    assert making.twin_of(function, False) is not None
    assert making.twin_of(function, True) is not None
    sessions.ALERT.update([None] * alert)
    try:
        assert outcome(dg.differentiable(function)) == outcome(function)
    finally:
        sessions.ALERT.discard(None)


def test_a_debugger_stops_on_the_same_lines():
    def lines(function):
        found = []

        def tracer(frame, event, _):
            if frame.f_code.co_name == "in_place_arrays":
                found.extend([frame.f_lineno] * (event == "line"))
                return tracer

        before = sys.gettrace()
        sys.settrace(tracer)
        try:
            function()
        finally:
            sys.settrace(before)
        return found

    assert lines(dg.differentiable(in_place_arrays)) == lines(in_place_arrays) != []


def test_source_that_no_longer_matches_gives_no_twin(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    path = tmp_path / "edited_model.py"
    path.write_text("def f(x):\n    return x + x\n\ndef g(x):\n    return float(x)\n")
    module = importlib.import_module("edited_model")
    try:
        path.write_text("def f(x):\n    return x * x\n\ndef g(x):\n    return float(x)\n")
        assert (dg.grad(module.f)(3.0), dg.grad(module.g)(3.0)) == (2, 1)
        path.write_text("def f(x):\n    return float(x) ** 3\n")
        assert dg.grad(importlib.reload(module).f)(3.0) == 27
    finally:
        del sys.modules["edited_model"]


def test_two_lambdas_on_one_line_are_told_apart():
    one, other = lambda x: 2 * float(x), lambda x: 3 * float(x)
    assert (dg.grad(other)(1.0), dg.grad(one)(1.0)) == (3, 2)
