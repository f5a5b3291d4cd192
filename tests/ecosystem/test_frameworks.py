"""PyTorch's and JAX's arrays, in and out."""

import numpy as np
import pytest

import duckgrad as dg


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def test_memory_is_shared_with_pytorch_both_ways(torch):
    theirs, ours = torch.zeros(2, 3), dg.zeros(2)
    dg.asarray(theirs.T)[2, 0] = 1
    torch.from_dlpack(ours)[1] = 2
    assert (theirs[0].tolist(), ours.tolist()) == ([0, 0, 1], [0, 2])


def test_pytorchs_gradient_is_not_dropped(torch):
    with pytest.raises(dg.GradientLostError, match="detach"):
        dg.asarray(torch.ones(2, requires_grad=True))


def test_pytorchs_pending_conjugation_is_applied(torch):
    z = torch.tensor([1 + 2j]).conj()
    assert (dg.asarray(z).item(), dg.asarray(z.imag).item()) == (1 - 2j, -2)


def test_a_jax_array_is_shared_and_stays_immutable():
    jnp = pytest.importorskip("jax.numpy")
    theirs = jnp.arange(3.0)
    ours = dg.asarray(theirs)
    assert ours.numpy().ctypes.data == theirs.unsafe_buffer_pointer()
    with pytest.raises(ValueError, match="read-only"):
        ours[0] = 1
    np.testing.assert_array_equal(jnp.from_dlpack(ours + 1), [1, 2, 3])
    np.testing.assert_array_equal(jnp.from_dlpack(ours), [0, 1, 2])
