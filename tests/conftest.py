import numpy as np
import pytest

import duckgrad as dg


@pytest.fixture(params=["cpu"])
def device(request):
    return request.param


@pytest.fixture
def make(device):
    """Make a tensor on `device`, of float32 unless told, since every device has that."""

    def make(data, dtype=np.float32, requires_grad=False):
        return dg.tensor(data, dtype=dtype, device=device, requires_grad=requires_grad)

    return make
