"""Values, tensors and primitives: what every other layer computes with.

A `Tensor` is a mutable handle on an immutable *value*. A value is an ndarray, or a `Box` that
belongs to one *level*: a call of a transform, a trace or a device.
"""
