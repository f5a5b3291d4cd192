"""A hostile stand-in for metalcompute 0.2.9. Put its parent folder on PYTHONPATH to use it.

Like the real one it forces fast math, rounds the grid up to groups whose size it chooses, and says
nothing of a kernel that was killed.
"""

from contextlib import contextmanager
from types import SimpleNamespace

import emulator
import numpy as np
from emulator import metal


class error(Exception):
    pass


@contextmanager
def _reporting():
    try:
        yield
    except emulator.Fault as fault:
        raise error(str(fault)) from None


def get_devices():
    return [SimpleNamespace(deviceName="a stand-in that runs on the CPU")]


class Device:
    def __init__(self, index=-1):
        if index > 0:
            raise error("no such device")

    def buffer(self, contents):
        given = None if isinstance(contents, int) else np.frombuffer(contents, np.uint8)
        if (block := metal.buffer(contents if given is None else given.size)) is None:
            raise error("could not make the buffer")
        if given is not None:
            block[:] = given
        return block

    @_reporting()
    def kernel(self, source):
        metal.check(source)
        return SimpleNamespace(function=lambda name: self._function(source, name))

    @_reporting()
    def _function(self, source, name):
        pipeline = metal.Pipeline(source, name, fast_math=True)

        @_reporting()
        def launch(threads, *buffers):
            blocks = [b if type(b) is emulator.Block else self.buffer(b) for b in buffers]
            pipeline.run(pipeline.lanes, -(-threads // pipeline.lanes), blocks)

        return launch
