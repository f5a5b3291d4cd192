"""A hostile stand-in for metalcompute 0.2.9, which compiles Metal source as C++.

Like the real one it forces fast math, rounds the grid up to groups whose size it chooses, and has
no double, no empty buffer and no 32nd buffer. Put its parent folder on PYTHONPATH to use it.
"""

import re
import zlib
from types import SimpleNamespace

import emulator
import numpy as np

_PLACES = {
    "thread_position_in_threadgroup": "lane",
    "threads_per_threadgroup": "lanes",
    "threadgroup_position_in_grid": "group",
    "threadgroups_per_grid": "groups",
    "thread_position_in_grid": "group * lanes + lane",
}
_GROUP_SIZES = (32, 64, 96, 160, 288)
_MOST_BUFFERS = 31
_SHARED_BYTES = 32768


class error(Exception):
    pass


def get_devices():
    return [SimpleNamespace(deviceName="a stand-in that runs on the CPU")]


class Device:
    def __init__(self, index=-1):
        if index > 0:
            raise error("no such device")

    def buffer(self, contents):
        given = None if isinstance(contents, int) else np.frombuffer(contents, np.uint8)
        nbytes = contents if given is None else given.size
        if not 0 < nbytes <= emulator.CAPACITY:
            raise error("could not make the buffer")
        block = emulator.Block(nbytes)
        if given is not None:
            block[:] = given
        return block

    def kernel(self, source):
        return _Kernel(self, source)


class _Kernel:
    def __init__(self, device, source):
        if re.search(r"\b(double|long long)\b", source):
            raise error("Metal has no double and no long long")
        if any(8 * int(n) > _SHARED_BYTES for n in re.findall(r"u64 \w+\[(\d+)\]", source)):
            raise error("too much threadgroup memory")
        self.device, self.source = device, source

    def function(self, name):
        if (found := re.search(rf"kernel void {name}\((.*?)\)\s*\{{", self.source, re.S)) is None:
            raise error(f"no function {name}")
        attributes = re.findall(r"\[\[(\w+)(?:\((\d+)\))?\]\]", found[1])
        slots = [int(slot) for _, slot in attributes if slot]
        if max(slots) >= _MOST_BUFFERS:
            raise error("a buffer's index is out of bounds")
        args = ", ".join(f"a[{slot}]" if slot else _PLACES[word] for word, slot in attributes)
        # C++ cannot tell an array that a group shares from a pointer into one.
        source = self.source.replace("SHARED_ARRAY threadgroup", "SHARED_ARRAY static")
        try:
            entry = emulator.compiled(source, f"{name}({args});", ["-ffast-math"])
        except emulator.Fault as fault:
            raise error(str(fault)) from None
        lanes = _GROUP_SIZES[zlib.crc32(source.encode()) % len(_GROUP_SIZES)]

        def launch(threads, *buffers):
            if not max(slots) < len(buffers) <= _MOST_BUFFERS:
                raise error("the wrong number of buffers")
            blocks = [b if type(b) is emulator.Block else self.device.buffer(b) for b in buffers]
            emulator.run(entry, lanes, -(-threads // lanes), blocks)

        return launch
