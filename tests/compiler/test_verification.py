"""The verifiers find planted faults, and the printers show what they looked at."""

import numpy as np
import pytest

import duckgrad as dg
from duckgrad.compiler import program
from duckgrad.compiler.printing import format_graph, format_steps
from duckgrad.compiler.verification import verify_graph, verify_steps
from duckgrad.core import regions
from duckgrad.core.graph import Call, Graph, Var
from duckgrad.dispatch.ufuncs import UFUNCS
from duckgrad.dtypes import FLOAT32, FLOAT64, SUPPORTED
from duckgrad.geometry import contiguous
from duckgrad.kernels import ir
from duckgrad.kernels.expressions import make
from duckgrad.kernels.ir import Address, Buffer, Kernel, Loop, Range, Store
from duckgrad.kernels.verification import VerificationError, verify_kernel
from tests.compiler.schedules import graph_of

X = Var((3,), FLOAT64)
SINE = Call((3,), FLOAT64, "cpu", UFUNCS[np.sin], (X,))
LATER = SINE.with_args((SINE,))
IN_PLACE = {"region": contiguous((3,)), "add": False, "inplace": True}


def only(call):
    return Graph([X], [call], [call])


BAD_GRAPHS = {
    "before it is computed": Graph([X], [LATER, SINE], [LATER]),
    "made twice": Graph([X], [SINE, SINE], [SINE]),
    "never computed": Graph([X], [], [SINE]),
    "input is repeated": Graph([X, X], [], [X]),
    r"gives float64\[3\], not float64\[4\]": only(Call((4,), FLOAT64, "cpu", SINE.primitive, (X,))),
    "not float32": only(Call((3,), FLOAT32, "cpu", SINE.primitive, (X,))),
    "overwrite": only(Call((3,), FLOAT64, "cpu", regions.update, (X, X), IN_PLACE)),
}


@pytest.mark.parametrize("fault", BAD_GRAPHS)
def test_a_bad_graph_is_refused(fault):
    verify_graph(Graph([X], [SINE, LATER], [LATER]))
    with pytest.raises(VerificationError, match=fault):
        verify_graph(BAD_GRAPHS[fault])


SOURCE, TARGET, EACH = Buffer(4, FLOAT64), Buffer(4, FLOAT64), Address(0, (1,))
ELEMENT = ir.load(SOURCE, EACH)
BAD_STORES = {
    "Elements 1 to 4": Store(TARGET, EACH, ir.load(SOURCE, Address(1, (1,)))),
    "Elements -3 to 0": Store(TARGET, Address(0, (-1,)), ELEMENT),
    "one stride for each axis": Store(TARGET, Address(0, ()), ELEMENT),
    "clamp lies outside": Store(TARGET, EACH, ir.load(SOURCE, Address(0, (1,), (Range(0, 2, 9),)))),
    "one element many times": Store(TARGET, Address(0, (0,)), ELEMENT),
    "stored in a buffer of float32": Store(Buffer(4, FLOAT32), EACH, ELEMENT),
    "add gives": Store(TARGET, EACH, make("add", (ELEMENT, ir.position(EACH)), FLOAT64)),
    "no operation 'frob'": Store(TARGET, EACH, make("frob", (ELEMENT,), FLOAT64)),
    "index has dtype": Store(TARGET, EACH, ELEMENT, index=ELEMENT),
}


@pytest.mark.parametrize("fault", BAD_STORES)
def test_a_bad_kernel_is_refused(fault):
    clamped = ir.load(SOURCE, Address(1, (1,), (Range(0, 0, 3),)))
    verify_kernel(Kernel([Loop((4,), (Store(TARGET, EACH, clamped),))]))
    with pytest.raises(VerificationError, match=fault):
        verify_kernel(Kernel([Loop((4,), (BAD_STORES[fault],))]))


def scheduled(function, *args):
    found = program.ScheduledProgram(graph_of(function, *args), SUPPORTED, 99)
    return found.lowered, [each.step for each in found.steps]


def test_steps_in_the_wrong_order_are_refused():
    lowered, steps = scheduled(lambda x: np.sin(np.sort(x)), np.ones(3))
    with pytest.raises(VerificationError, match="nothing has filled"):
        verify_steps(lowered, steps[::-1])


def test_the_tests_verify_what_each_pass_gives(monkeypatch):
    monkeypatch.setattr(program, "factored", lambda graph: Graph(graph.inputs, [], graph.outputs))
    with pytest.raises(VerificationError, match="never computed"):
        scheduled(np.sin, np.ones(3))


def test_a_graph_prints_with_its_subgraphs():
    graph = graph_of(lambda x: dg.scan(lambda c, _: (c * 2.0, None), x, length=5)[0], np.ones(3))
    assert format_graph(graph).splitlines() == [
        "graph(v0: float64[3]):",
        "  v1: tuple = scan(v0, carries=1, xs=0, length=5, reverse=False, tested=False)",
        "    graph(v0: float64[3]):",
        "      v1: float64[3] = multiply(v0, float64[](2.0))",
        "      return v1",
        "  v2: float64[3] = part(v1, index=0)",
        "  v3: float64[3] = no_derivative(v2)",
        "  return v3",
    ]


def test_kernels_and_calls_print_with_their_buffers():
    text = format_steps(*scheduled(lambda x: np.sum(np.cumsum(x)[::-2] * 3), np.ones(5)))
    assert text.splitlines() == [
        "input b0: float64[5]",
        "b1[5] = cumsum(b0[5])",
        "kernel(b2: float64[1], b1: float64[5]):",
        "  for i0 < 3:",
        "    v0: float64 = b1[4 + -2*i0]",
        "    v1: float64 = multiply(v0, 3.0)",
        "    b2[0] add= v1",
        "return b2[]",
    ]
