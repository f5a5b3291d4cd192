"""Metal's compiler and GPU, as the stand-ins for both of its bindings see them.

It has no double, no empty buffer and no 32nd buffer. It assumes strict aliasing, flushes subnormal
numbers, and refuses one buffer at two slots.
"""

import re
import zlib

import emulator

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

#: The share of its groups that a launch runs. Below 1, the system has killed the kernel.
SURVIVING = 1
#: The text of every library that has been made.
SOURCES = set()


def buffer(nbytes):
    return emulator.Block(nbytes) if 0 < nbytes <= emulator.CAPACITY else None


def check(source):
    if re.search(r"\b(double|long long)\b", source):
        raise emulator.Fault("Metal has no double and no long long")
    if any(8 * int(n) > _SHARED_BYTES for n in re.findall(r"u64 \w+\[(\d+)\]", source)):
        raise emulator.Fault("too much threadgroup memory")


class Pipeline:
    """One function, compiled as C++. The size of its groups is its own."""

    def __init__(self, source, name, fast_math):
        if (found := re.search(rf"kernel void {name}\((.*?)\)\s*\{{", source, re.S)) is None:
            raise emulator.Fault(f"no function {name}")
        attributes = re.findall(r"\[\[(\w+)(?:\((\d+)\))?\]\]", found[1])
        self.slots = [int(slot) for _, slot in attributes if slot]
        if max(self.slots) >= _MOST_BUFFERS:
            raise emulator.Fault("a buffer's index is out of bounds")
        args = ", ".join(f"a[{slot}]" if slot else _PLACES[word] for word, slot in attributes)
        # C++ cannot tell an array that a group shares from a pointer into one.
        text = source.replace("SHARED_ARRAY threadgroup", "SHARED_ARRAY static")
        self.entry = emulator.compiled(text, f"{name}({args});", ["-ffast-math"] * fast_math)
        self.lanes = _GROUP_SIZES[zlib.crc32(text.encode()) % len(_GROUP_SIZES)]
        SOURCES.add(source)

    def run(self, lanes, groups, blocks):
        """Run a grid, and return whether it finished."""
        if not max(self.slots) < len(blocks) <= _MOST_BUFFERS or lanes > self.lanes:
            raise emulator.Fault("the wrong number of buffers, or of threads in a group")
        if len({block.address for block in blocks}) < len(blocks):
            raise emulator.Fault("one buffer is bound at two slots")
        emulator.run(self.entry, lanes, groups, blocks, True, SURVIVING)
        return SURVIVING == 1
