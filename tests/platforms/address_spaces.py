"""Checking the address spaces of Metal kernels with clang, which knows OpenCL's.

`DUCKGRAD_TEST_CLANG` names the compiler.
"""

import os
import re
import subprocess

from duckgrad.backends.gpu.codegen.dialects import MSL
from duckgrad.backends.gpu.codegen.launches import ENTRY

_LIBRARY = """
#define device __global
#define constant __constant
#define threadgroup __local
typedef unsigned int uint; typedef unsigned long ulong;
template <typename To, typename From> To as_type(From x);
namespace metal {
enum mem_flags { mem_device = 1, mem_threadgroup = 2 };
enum { memory_order_relaxed };
struct atomic_int { int value; }; struct atomic_uint { uint value; };
void threadgroup_barrier(int);
int atomic_exchange_explicit(device atomic_int*, int, int);
void atomic_store_explicit(device atomic_uint*, uint, int);
uint atomic_fetch_add_explicit(device atomic_uint*, uint, int);
namespace precise { FUNCTIONS }
}
"""
_FLAGS = "-x clcpp -cl-std=clc++2021 -target spir64 -cl-no-stdinc -Xclang -cl-ext=-all"
_FLAGS += " -Werror=double-promotion -Wno-unknown-attributes -fsyntax-only -"


def faults(sources):
    """What clang has against these sources, each of which begins with the prelude."""
    names = (name.rpartition(":")[2] for name in MSL.functions.values())
    functions = "".join(f"float {name}(float); float {name}(float, float);" for name in names)
    prelude = MSL.prelude.replace(
        "#include <metal_stdlib>", _LIBRARY.replace("FUNCTIONS", functions)
    )
    kernels = "\n".join(
        source.removeprefix(MSL.prelude).replace(f" {ENTRY}(", f" {ENTRY}{k}(")
        for k, source in enumerate(sources)
    )
    # Metal has no generic address space, to which OpenCL would let a bare pointer belong.
    bare = re.findall(r"(?:^|[(;{] ?)(?:const )?(?:[iu]\d+|float|bool)\*.*", kernels, re.M)
    command = [os.environ["DUCKGRAD_TEST_CLANG"], *_FLAGS.split()]
    done = subprocess.run(command, input=prelude + kernels, text=True, capture_output=True)
    return "\n".join(bare) + (done.stderr[:3000] if done.returncode else "")
