"""Every transform takes the same containers apart, and puts them back as they were."""

import collections
import dataclasses

import numpy as np
import optree
import pytest

import duckgrad as dg
from duckgrad.core import trees
from tests.capture.tracking import Tracked, assert_alike, stays_compiled

X, Y = np.array([1.0, 2.0]), np.array([3.0, 5.0])
Point = collections.namedtuple("Point", "x y")


@dataclasses.dataclass(frozen=True, slots=True)
class Record:
    x: object
    y: object


def registered(namespace):
    class Pair:
        def __init__(self, x, y, label="pair"):
            self.x, self.y, self.label = x, y, label

    return optree.register_pytree_node(
        Pair,
        lambda pair: ((pair.x, pair.y), pair.label),
        lambda label, children: Pair(*children, label),
        namespace=namespace,
    )


Ours, Global = registered("duckgrad"), registered(vars(optree.registry)["__GLOBAL_NAMESPACE"])
CONTAINERS = {
    "tuple": lambda x, y: (x, None, y),
    "list": lambda x, y: [x, [y]],
    "deque": lambda x, y: collections.deque([x, y], 5),
    "dict": lambda x, y: {"z": y, "a": x},
    "dict with keys that have no order": lambda x, y: {"z": y, 1: x},
    "OrderedDict": lambda x, y: collections.OrderedDict(z=x, a=y),
    "defaultdict": lambda x, y: collections.defaultdict(list, z=y, a=x),
    "namedtuple": Point,
    "dataclass": Record,
    "registered for duckgrad": Ours,
    "registered globally": Global,
}


@stays_compiled
@pytest.mark.parametrize("pack", CONTAINERS.values(), ids=list(CONTAINERS))
def test_a_container_passes_through_grad_vmap_and_jit(pack):
    def product(tree):
        x, y = trees.flatten(tree)[0]
        return np.sum(x * y)

    assert_alike(dg.grad(product)(pack(X, Y)), pack(Y, X))
    assert_alike(dg.vmap(dg.grad(product))(pack(X, Y)), pack(Y, X))
    compiled = Tracked(dg.grad(product))
    compiled.check(pack(X, Y))
    compiled.check(pack(Y, 2 * X))
    assert compiled.traces == 1


@stays_compiled
def test_jit_traces_again_for_other_metadata_or_another_order_of_keys():
    labelled = dg.jit(lambda pair: pair.x if pair.label == "first" else pair.y)
    assert [labelled(Ours(1.0, 2.0, label)) for label in ("first", "first", "second")] == [1, 1, 2]
    first = dg.jit(lambda items: next(iter(items.values())) * 1)
    assert [first(d) for d in [{"a": 1.0, "b": 2.0}] * 2 + [{"b": 2.0, "a": 1.0}]] == [1, 1, 2]


def test_metadata_with_no_hash_makes_jit_run_eagerly():
    with pytest.warns(dg.JitWarning, match="unhashable"):
        assert dg.jit(lambda pair: pair.x + pair.y)(Ours(1.0, 2.0, [])) == 3


def test_tangents_may_have_their_keys_in_another_order():
    point, direction = {"a": 2.0, "b": 3.0}, {"b": 1.0, "a": 0.0}
    assert dg.jvp(lambda p: p["a"] * p["b"], (point,), (direction,)) == (6, 2)


def test_a_mismatch_shows_both_nestings():
    with pytest.raises(ValueError, match=r"tuple\(dict\(a=\*\)\), not tuple\(list\(\*, None\)\)"):
        dg.jvp(lambda p: p["a"], ({"a": 2.0},), ([1.0, None],))


def test_paths_name_each_leaf():
    structure = trees.flatten({"w": [Point(1, None), Record(2, Ours(3, 4))]})[1]
    assert trees.paths(structure) == ["['w'][0].x", "['w'][1].x", "['w'][1].y[0]", "['w'][1].y[1]"]
