"""`jit`: tracing a function once for each signature, and replaying it."""

from duckgrad.core import operands, trees, views
from duckgrad.core.tracing import Trace
from duckgrad.transforms import boundary


def jit(fun):
    def run(*args):
        given, structure = trees.flatten(args)
        values = [operands.kept(leaf) for leaf in given]
        with Trace("jit") as trace:
            inner = [boundary.in_place_of(a, trace.input(v)) for a, v in zip(given, values)]
            returned, out = trees.flatten(fun(*trees.unflatten(structure, inner)))
            outputs = [views.keep(t) for t in returned if type(t) is operands.tensor.Tensor]
        graph = trace.finish(outputs)
        found = iter(graph.run(values + [c.value for c in trace.shadows]))
        deliver = boundary.deliverer(given)
        return trees.unflatten(
            out,
            [deliver(next(found)) if type(t) is operands.tensor.Tensor else t for t in returned],
        )

    return run
