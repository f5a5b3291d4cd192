import dataclasses
import os
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
from safetensors.numpy import save_file

import duckgrad as dg
from duckgrad.dtypes import SUPPORTED
from duckgrad.errors import FileFormatError
from duckgrad.files import load, save
from tests.processes import needs_posix


class Point(NamedTuple):
    x: object
    y: object


@dataclasses.dataclass(frozen=True)
class Layer:
    weights: object
    name: str = "first"


def everything():
    return {
        "tensors": [dg.tensor([1.0, np.nan], np.float32), dg.tensor(2.0), dg.tensor([3])[0]],
        "arrays": (
            np.array([[1 + 2j, complex(np.inf, -0.0)]]),
            np.uint8(3),
            np.zeros((0, 2), bool),
        ),
        (1, None): [None, True, 2**70, -0.0, np.inf, 0.1 - 2j, "é", b"\x00", (), {}],
        2.5: Point(Layer(np.arange(3, dtype=np.int16)), 1),
    }


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.safetensors"


def test_nested_values_come_back_as_they_were(path):
    save(path, everything())
    assert repr(load(path, [Point, Layer])) == repr(everything())


def test_a_file_of_format_version_1_opens():
    found = load(Path(__file__).parent / "data" / "version1.safetensors", [Point, Layer])
    assert repr(found) == repr(everything())


VIEWS = [lambda a: a.T, lambda a: a[::-1, ::2], lambda a: a[1, 2, ...], lambda a: a[:0]]
VIEWS += [lambda a: np.broadcast_to(a[:, :1], (3, 5))]


@pytest.mark.parametrize("dtype", sorted(SUPPORTED, key=str), ids=str)
def test_every_dtype_and_strided_view_comes_back_whole(path, dtype):
    a = (np.arange(12).reshape(3, 4) * (1 - 2j if dtype.kind == "c" else 1)).astype(dtype)
    sources = [a, dg.tensor(a), a.astype(dtype.newbyteorder())]
    save(path, [[view(source) for source in sources] for view in VIEWS])
    for view, (array, tensor, swapped) in zip(VIEWS, load(path), strict=True):
        for found in (array, tensor.numpy(), swapped):
            np.testing.assert_array_equal(found, view(a), strict=True)


def test_records_come_back_without_their_classes(path):
    save(path, Point(Layer(1), dg.tensor([1.0], requires_grad=True)))
    found = load(path)
    assert found.x == SimpleNamespace(weights=1, name="first")
    assert not found.y.requires_grad
    with pytest.raises(FileFormatError, match="fields"):
        load(path, [dataclasses.make_dataclass("Layer", ["bias"])])


def test_a_failed_save_leaves_the_old_file_and_no_other(path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    save(path, 1)
    with pytest.raises(dg.UnsupportedError, match=r"set at tree\['a'\]\[0\]"):
        save(path, {"a": [{1}]})
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        save(path, 2)
    assert load(path) == 1
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("length", [0, 5, 40, -1])
def test_a_cut_file_is_refused(path, length):
    save(path, np.ones(4))
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(FileFormatError, match="cut short"):
        load(path)


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        (None, "did not write"),
        ({"format": "duckgrad", "version": "2"}, "Upgrade"),
        ({"format": "duckgrad", "version": "1", "tree": '{"type": "set"}'}, "damaged"),
    ],
)
def test_a_foreign_newer_or_damaged_file_is_refused(path, metadata, message):
    save_file({"w": np.ones(1)}, path, metadata)
    with pytest.raises(FileFormatError, match=message):
        load(path)


def test_a_missing_extra_is_named(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "safetensors.numpy", None)
    with pytest.raises(ImportError, match=r"pip install '\.\[files\]'"):
        save(path, 1)


def test_no_flipped_bit_changes_what_is_loaded(tmp_path):
    save(path := tmp_path / "state", {"rate": 0.001, "w": np.float32([1, 2]), "name": "a"})
    data, refused = path.read_bytes(), 0
    for bit in range(8 * len(data)):
        damaged = bytearray(data)
        damaged[bit // 8] ^= 1 << bit % 8
        path.write_bytes(damaged)
        try:
            assert repr(load(path)) == repr({"rate": 0.001, "w": np.float32([1, 2]), "name": "a"})
        except FileFormatError:
            refused += 1
    assert refused > 7 * len(data)


@needs_posix
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        save(pipe, [1.5])
        (copy := tmp_path / "copy").write_bytes(reader.read())
    assert pipe.is_fifo() and load(copy) == [1.5]


@needs_posix
def test_the_longest_name_is_taken(tmp_path):
    save(path := tmp_path / ("n" * os.pathconf(tmp_path, "PC_NAME_MAX")), 1)
    assert load(path) == 1 and list(tmp_path.iterdir()) == [path]


def test_attributes_beside_the_fields_come_back_or_warn(tmp_path):
    layer = Layer(1)
    vars(layer).update(mask=np.ones(2), hook=[np.ones(3), print], owner=layer)
    with pytest.warns(UserWarning, match=r"tree\.(hook|owner) is left out") as caught:
        save(path := tmp_path / "layer", layer)
    assert len(caught) == 2
    for found in load(path, [Layer]), load(path):
        assert list(vars(found)) == ["weights", "name", "mask"] and found.mask.tolist() == [1, 1]


def test_a_namedtuple_is_not_constructed_again(tmp_path):
    class Doubled(Point):
        def __new__(cls, x, y):
            return super().__new__(cls, 2 * x, y)

    save(path := tmp_path / "point", Doubled(1, 5))
    assert load(path, [Doubled]) == (2, 5) and type(load(path, [Doubled])) is Doubled
