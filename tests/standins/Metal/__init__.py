"""A stand-in for as much of PyObjC's `Metal` as duckgrad calls.

Methods take no keywords, and one with an `error:` takes None for it and returns a pair.
`tests/platforms/pyobjc.py` checks each against PyObjC's own metadata.
"""

import emulator
from emulator import metal

MTLResourceStorageModeShared = 0
MTLCommandBufferStatusCommitted, MTLCommandBufferStatusCompleted = 2, 4
MTLCommandBufferStatusError = 5


def MTLCreateSystemDefaultDevice():
    return _Device()


def MTLSizeMake(width, height, depth, /):
    assert height == depth == 1
    return (width,)


class MTLCompileOptions:
    fast_math = True

    @classmethod
    def alloc(cls):
        return cls()

    def init(self):
        return self

    def setFastMathEnabled_(self, enabled, /):
        self.fast_math = enabled


class _Error(str):
    def localizedDescription(self):
        return str(self)


def _attempt(make, error):
    assert error is None
    try:
        return make(), None
    except emulator.Fault as fault:
        return None, _Error(fault)


class _Device:
    def name(self):
        return "a stand-in that runs on the CPU"

    def maxBufferLength(self):
        return emulator.CAPACITY

    def newCommandQueue(self):
        return _Queue()

    def newBufferWithLength_options_(self, nbytes, options, /):
        assert options == MTLResourceStorageModeShared and nbytes <= emulator.CAPACITY
        return None if (block := metal.buffer(nbytes)) is None else _Buffer(block)

    def newLibraryWithSource_options_error_(self, source, options, error, /):
        return _attempt(lambda: _Library(source, options.fast_math), error)

    def newComputePipelineStateWithFunction_error_(self, function, error, /):
        return _attempt(lambda: _Pipeline(*function), error)


class _Buffer:
    def __init__(self, block):
        self.block = block

    def contents(self):
        return self

    def as_buffer(self, count, /):
        assert count <= self.block.size
        return memoryview(self.block)[:count]


class _Library:
    def __init__(self, source, fast_math):
        metal.check(source)
        self.source, self.fast_math = source, fast_math

    def newFunctionWithName_(self, name, /):
        return (self.source, name, self.fast_math) if f" {name}(" in self.source else None


class _Pipeline(metal.Pipeline):
    def maxTotalThreadsPerThreadgroup(self):
        return self.lanes


class _Queue:
    def commandBuffer(self):
        return _Commands()


class _Commands:
    """A command buffer, and its one encoder. Nothing runs until it is waited for."""

    def __init__(self):
        self.blocks, self.is_encoding, self.state = {}, False, 0

    def computeCommandEncoder(self):
        self.is_encoding = True
        return self

    def setComputePipelineState_(self, pipeline, /):
        self.pipeline = pipeline

    def setBuffer_offset_atIndex_(self, buffer, offset, slot, /):
        assert offset == 0
        self.blocks[slot] = buffer.block

    def dispatchThreadgroups_threadsPerThreadgroup_(self, groups, lanes, /):
        self.grid = *lanes, *groups, [self.blocks[k] for k in range(len(self.blocks))]

    def endEncoding(self):
        self.is_encoding = False

    def commit(self):
        assert not self.is_encoding
        self.state = MTLCommandBufferStatusCommitted

    def waitUntilCompleted(self):
        assert self.state == MTLCommandBufferStatusCommitted
        is_done = self.pipeline.run(*self.grid)
        self.state = MTLCommandBufferStatusCompleted if is_done else MTLCommandBufferStatusError

    def status(self):
        return self.state

    def error(self):
        return (
            _Error("Impacting Interactivity") if self.state == MTLCommandBufferStatusError else None
        )
