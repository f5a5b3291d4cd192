import numpy as np

from duckgrad.geometry import contiguous


def random_view(geometry, rng):
    for _ in range(rng.integers(3)):
        key = [slice(rng.integers(2), None, rng.choice([1, 2, -1])) for _ in geometry.shape]
        geometry = geometry.select(key).transpose(rng.permutation(len(key)))
    return geometry


def test_a_composed_view_has_the_addresses_of_a_view_of_a_view():
    rng, composed = np.random.default_rng(0), 0
    for _ in range(300):
        outer = random_view(contiguous((4, 3, 5)), rng)
        start = outer.shape if rng.random() < 0.7 else (outer.size,)
        region = random_view(contiguous(start), rng)
        if (found := outer.compose(region)) is None:
            assert not outer.is_contiguous and start != outer.shape
        else:
            composed += 1
            want = outer.addresses().ravel()[region.addresses()]
            np.testing.assert_array_equal(found.addresses(), want)
    assert 200 < composed < 300
