"""A pytest plugin for Linux on arm64, which makes every kernel as it would be for Apple's M1.

LLVM then compiles to Mach-O with Apple's calling convention, and loads that.
"""

import ctypes
import re

import llvmlite.binding as llvm

from duckgrad.backends.cpu import machine

_LIBRARIES = ctypes.CDLL(None), ctypes.CDLL("libm.so.6")
#: What LLVM may call although no source declares it.
_IMPLIED = "memset memcpy memmove bzero fmod fmodf sin sinf cos cosf pow powf exp2 exp2f"
_compiled, _add_symbol = machine._object_code, llvm.add_symbol


def _object_code(source, effort, optimises):
    for name in (*re.findall(r'^declare .*?@"?([\w.]+)', source, re.M), *_IMPLIED.split()):
        for library in _LIBRARIES:
            if function := getattr(library, name, None):
                _add_symbol(f"_{name}", ctypes.cast(function, ctypes.c_void_p).value)
    code = _compiled(source, effort, optimises)
    assert code.startswith(b"\xcf\xfa\xed\xfe"), "it is not Mach-O"
    return code


machine.host = lambda: ("arm64-apple-darwin24.0.0", "apple-m1", "")
machine._object_code = _object_code
llvm.add_symbol = lambda name, address: _add_symbol(f"_{name}", address)
