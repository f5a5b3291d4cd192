"""duckgrad has every name of array-api-strict, and takes every call that it takes."""

import inspect

import array_api_strict as strict
import pytest

import duckgrad as dg

NAMESPACES = [(strict, dg), (strict.linalg, dg.linalg), (strict.fft, dg.fft)]
NAMES = [
    pytest.param(theirs, ours, name, id=f"{ours.__name__}.{name}")
    for theirs, ours in NAMESPACES
    for name in theirs.__all__
    if "strict" not in name.lower() and name != "Device"  # these are not the standard's
]


@pytest.mark.parametrize(("theirs", "ours", "name"), NAMES)
def test_a_name_is_exported_with_the_standards_parameters(theirs, ours, name):
    assert name in ours.__all__
    if not inspect.isfunction(reference := getattr(theirs, name)):
        return
    have = inspect.signature(getattr(ours, name)).parameters
    for place, want in enumerate(inspect.signature(reference).parameters.values()):
        got = have[want.name]
        assert got.kind in (want.kind, got.POSITIONAL_OR_KEYWORD)
        assert want.kind is want.KEYWORD_ONLY or list(have).index(want.name) == place
        if want.default is not want.empty:  # strict has a sentinel where the standard has None
            assert got.default == (
                want.default if isinstance(want.default, int | float | str) else None
            )


def test_a_tensor_has_every_attribute_of_a_strict_array():
    wanted = {name for name in vars(type(strict.ones(1))) if name.endswith("__") or name[0] != "_"}
    assert wanted - set(dir(dg.Tensor)) <= {
        "__annotations__",
        "__buffer__",
        "__dict__",
        "__firstlineno__",
        "__static_attributes__",
    }


def test_every_exported_name_exists():
    for namespace in (dg, dg.linalg, dg.fft, dg.special):
        assert [name for name in namespace.__all__ if name not in vars(namespace)] == []


def test_versions_of_the_standard():
    assert dg.__array_api_version__ == strict.__array_api_version__
    assert dg.ones(1).__array_namespace__(api_version="2023.12") is dg
    with pytest.raises(ValueError, match=r"1999\.12"):
        dg.ones(1).__array_namespace__(api_version="1999.12")


def test_inspection_tells_what_a_device_does(device):
    info = dg.__array_namespace_info__()
    assert device in info.devices()
    assert info.capabilities() == strict.__array_namespace_info__().capabilities()
    assert set(info.dtypes()) == set(strict.__array_namespace_info__().dtypes())
    for dtype in info.dtypes(device=device).values():
        made = dg.zeros(2, dtype=dtype, device=device)
        assert (made.dtype, made.device) == (dtype, device)
    default = info.default_dtypes(device=device)["real floating"]
    assert dg.asarray(1.0, device=device).dtype == dg.ones(1, device=device).dtype == default
