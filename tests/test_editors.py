"""What mypy and Jedi make of a user's code."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import jedi
import numpy as np
import pytest

import duckgrad as dg
import duckgrad.numpy as dnp

ROOT = Path(dg.__file__).parents[1]
PROGRAM = '''
import duckgrad as dg
import duckgrad.numpy as np
from duckgrad.numpy.linalg import norm


def loss(p: dg.Tensor, rate: float = 1.0) -> dg.Tensor:
    """The misfit."""
    u = np.zeros(3, dtype=np.float32) + np.linalg.solve(np.eye(3), p) * np.pi
    values, vectors = np.linalg.eigh(np.outer(u, u))
    with np.errstate(all="ignore"):
        return np.nanmean(np.exp(-rate * u) ** 2) + norm(np.fft.rfft(u)) + u.T.sum(axis=0)


class Model:
    @dg.jit
    def energy(self, x: dg.Tensor) -> dg.Tensor:
        return x.mean()


x = dg.tensor([1.0, 2.0, 3.0])
step = dg.jit(dg.value_and_grad(loss))
'''
#: Each line, and a part of what mypy must say of it.
VERDICTS = {
    "np.zerso(3)": 'no attribute "zerso"; maybe "zeros"',
    "np.linalg.slove(x, x)": 'no attribute "slove"',
    "np.fft.ffft(x)": 'no attribute "ffft"',
    "np.sum(x, axes=0)": 'Unexpected keyword argument "axes"',
    "x.mean(keep_dims=True)": 'Unexpected keyword argument "keep_dims"',
    "x.bakward()": 'no attribute "bakward"',
    "step(x, speed=2)": 'Unexpected keyword argument "speed"',
    "dg.grad(loss)()": "Too few arguments",
    'dg.vmap(loss)(x, "fast")': 'incompatible type "str"',
    "Model().energy(x, 2)": "Too many arguments",
    "step.explain(x, 1.0, 2)": "Too many arguments",
    "reveal_type(dg.jit(loss)(x))": "Tensor",
    "reveal_type(Model().energy(x))": "Tensor",
    "reveal_type(np.add.reduce(np.sin(x)).reshape(-1).astype(float).real)": "Tensor",
    "reveal_type(np.ndim(x))": "int",
}


def test_mypy_passes_right_code_and_finds_each_slip(tmp_path):
    (path := tmp_path / "user.py").write_text(PROGRAM + "\n".join(VERDICTS))
    options = "--strict", "--config-file=", "--follow-imports=silent", f"--cache-dir={tmp_path}"
    command = [sys.executable, "-m", "mypy", *options, path]
    report = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    said = {}
    for line, text in re.findall(r"user\.py:(\d+): (?:error|note(?=: Revealed)): (.*)", report):
        said.setdefault(path.read_text().splitlines()[int(line) - 1], text)
    assert said.keys() == VERDICTS.keys(), report
    assert all(VERDICTS[line] in text for line, text in said.items()), report


def typed(text):
    project = jedi.Project(ROOT, added_sys_path=[ROOT])
    return jedi.Script(PROGRAM + text, project=project, environment=jedi.InterpreterEnvironment())


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("np.zer", "zeros_like"),
        ("np.float", "float32"),
        ("np.linalg.sol", "solve"),
        ("np.fft.irf", "irfft2"),
        ("np.random.default_r", "default_rng"),
        ("np.ones(3).back", "backward"),
        ("np.exp(x).sum(0).T.requ", "requires_grad"),
        ("np.nanmean(x, keep", "keepdims="),
        ("x.std(dd", "ddof="),
        ("step.expl", "explain"),
    ],
)
def test_jedi_completes(text, wanted):
    assert wanted in [each.name for each in typed(text).complete()]


@pytest.mark.parametrize("transform", ["grad", "jit", "vmap", "value_and_grad"])
def test_a_transform_keeps_its_functions_signature(transform):
    def loss(p, rate=1.0):
        """The misfit."""

    made = getattr(dg, transform)(loss)
    assert (inspect.signature(made), made.__doc__) == (inspect.signature(loss), "The misfit.")
    # As at a prompt. In a file Jedi would need `ParamSpec`, which it does not read.
    (signature,) = jedi.Interpreter("made(", [{"made": made}]).get_signatures()
    assert [parameter.name for parameter in signature.params] == ["p", "rate"]


@pytest.mark.parametrize("name", [name for name in dir(dg.Tensor) if not name.startswith("_")])
def test_each_member_of_a_tensor_has_a_docstring_and_a_return_type(name):
    member = getattr(dg.Tensor, name)
    function = getattr(member, "fget", member)
    assert function.__doc__ and not function.__doc__.startswith("As `")
    assert function.__annotations__["return"] != "Any" or name in ("item", "tolist")


@pytest.mark.parametrize("name", ["__init__", "linalg", "fft"])
def test_the_stubs_have_every_name_of_numpy_2_4(name):
    if not np.__version__.startswith("2.4."):
        pytest.skip("the stubs were written from NumPy 2.4")
    stub = (Path(dnp.__file__).parent / f"{name}.pyi").read_text()
    names = set(re.findall(r"(?m)(?:^def |^| as )(\w+)", stub))
    assert set((np if name == "__init__" else getattr(np, name)).__all__) <= names
