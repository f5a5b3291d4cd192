from tests.conftest import device as device
