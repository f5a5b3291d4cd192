"""The languages in which GPU kernels are written: Metal's and CUDA's C++, and OpenCL's C."""

import re
from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Dialect:
    """What a GPU language calls things. A stage's text uses the macros that `prelude` defines."""

    prelude: str
    #: Opens the function `{name}`, and defines `lane`, `lanes`, `group` and `groups` in it.
    opening: str
    #: Declares the parameter `{name}`, a pointer that is bound at position `{slot}`.
    argument: str
    #: The maths library's name for each float operation that it has.
    functions: Mapping[str, str]
    #: Whether the compiler assumes that there is no NaN or infinity, and reorders arithmetic.
    fast_math: bool
    #: Ends the function. Here and in `opening`, `{slots}` is how many pointers it is given.
    closing: str = "}}"
    #: Whether small stages share a launch. That pays where a launch is dear, but some compilers
    #: take minutes over a function with many barriers.
    joins_stages: bool = True


_COMMON = """
typedef unsigned char u8; typedef short i16; typedef unsigned short u16;
typedef int i32; typedef unsigned int u32;
INLINE i64 dg_quotient(i64 a, i64 b) { return (a | b) >> 32 ? a / b : (i64)((u32)a / (u32)b); }
INLINE i64 dg_clamp(i64 i, i64 low, i64 high) { return i < low ? low : i < high ? i : high - 1; }
INLINE float dg_widen(u16 h) {
  u32 sign = (u32)(h & 0x8000) << 16, rest = h & 0x7fff;
  if (rest < 0x400) return dg_float(sign | dg_bits((float)rest * 5.9604644775390625e-8f));
  return dg_float(sign | ((rest << 13) + (rest < 0x7c00 ? 0x38000000u : 0x70000000u)));
}
INLINE u16 dg_narrow(float x) {  // to the nearest float16, with ties to even
  u32 sign = dg_bits(x) >> 16 & 0x8000, rest = dg_bits(x) & 0x7fffffffu, dropped = 13;
  if (rest >= 0x47800000u) return (u16)(sign | (rest > 0x7f800000u ? 0x7e00 : 0x7c00));
  if (rest < 0x33000000u) return (u16)sign;
  if (rest >= 0x38800000u) rest -= 0x38000000u;
  else { dropped = 126 - (rest >> 23); rest = (rest & 0x7fffff) | 0x800000; }
  return (u16)(sign | (rest + (1u << (dropped - 1)) - 1 + (rest >> dropped & 1)) >> dropped);
}
"""

# These serve every type `T`. Each line that begins with `INLINE` starts a function.
_GENERIC = """INLINE bool dg_isnan(T x) { return x != x; }
INLINE bool dg_equal(T x, T y) { return x == y; }
INLINE bool dg_less(T x, T y) { return x < y; }
INLINE bool dg_less_equal(T x, T y) { return x <= y; }
INLINE T dg_maximum(T x, T y) { return dg_isnan(x) || dg_less(y, x) ? x : y; }
INLINE T dg_minimum(T x, T y) { return dg_isnan(x) || dg_less(x, y) ? x : y; }
INLINE T dg_times(T x, T y) {
  T product = x * y;
  return dg_isnan(product) && (x == 0 || y == 0) ? (T)0 : product;
}
"""
_TEMPLATES = _GENERIC.replace("INLINE", "template <typename T> INLINE")


def _overloads(*types: str) -> str:
    """Return the generic functions once for each of `types`, for a language with no templates."""
    return "".join(re.sub(r"\bT\b", name, _GENERIC) for name in types)


# Fast math may fold `x != x` and `0 * x`, so these overloads look only at bits. Arithmetic may
# take a subnormal number for zero, so they do too.
_METAL = """#include <metal_stdlib>
#pragma METAL fp math_mode(safe)
#define INLINE static inline
#define DEVICE device
#define CONSTANT constant
#define SHARED threadgroup
#define SHARED_ARRAY threadgroup
#define BARRIER metal::threadgroup_barrier( \\
  metal::mem_flags::mem_device | metal::mem_flags::mem_threadgroup)
#define EXCHANGE(at, value) metal::atomic_exchange_explicit( \\
  (device metal::atomic_int*)(at), value, metal::memory_order_relaxed)
typedef char i8; typedef long i64; typedef ulong u64;
INLINE uint dg_bits(float x) { return as_type<uint>(x); }
INLINE float dg_float(uint bits) { return as_type<float>(bits); }
INLINE int dg_size(float x) {
  return dg_bits(x) & 0x7f800000u ? (int)(dg_bits(x) & 0x7fffffffu) : 0;
}
INLINE int dg_rank(float x) { return dg_bits(x) >> 31 ? -dg_size(x) : dg_size(x); }
INLINE bool dg_isnan(float x) { return dg_size(x) > 0x7f800000; }
INLINE bool dg_ordered(float x, float y) { return !dg_isnan(x) && !dg_isnan(y); }
INLINE bool dg_equal(float x, float y) { return dg_ordered(x, y) && dg_rank(x) == dg_rank(y); }
INLINE bool dg_less(float x, float y) { return dg_ordered(x, y) && dg_rank(x) < dg_rank(y); }
INLINE bool dg_less_equal(float x, float y) { return dg_ordered(x, y) && dg_rank(x) <= dg_rank(y); }
INLINE float dg_times(float x, float y) {
  int a = dg_size(x), b = dg_size(y);
  bool zero = (a == 0 && b >= 0x7f800000) || (b == 0 && a >= 0x7f800000);
  return dg_float(zero ? 0u : dg_bits(x * y));
}
"""

_CUDA = """#define INLINE static __device__ inline
#define DEVICE
#define CONSTANT const
#define SHARED
#define SHARED_ARRAY __shared__
#define BARRIER __syncthreads()
#define EXCHANGE(at, value) atomicExch(at, value)
typedef signed char i8; typedef long long i64; typedef unsigned long long u64;
INLINE unsigned int dg_bits(float x) { return __float_as_uint(x); }
INLINE float dg_float(unsigned int bits) { return __uint_as_float(bits); }
INLINE u64 dg_bits(double x) { return (u64)__double_as_longlong(x); }
INLINE double dg_float(u64 bits) { return __longlong_as_double((i64)bits); }
"""

_OPENCL = """#pragma OPENCL FP_CONTRACT OFF
#define INLINE static inline __attribute__((overloadable))
#define DEVICE __global
#define CONSTANT __global const
#define SHARED __local
#define SHARED_ARRAY __local
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define EXCHANGE(at, value) atomic_xchg(at, value)
typedef char i8; typedef long i64; typedef ulong u64;
INLINE uint dg_bits(float x) { return as_uint(x); }
INLINE float dg_float(uint bits) { return as_float(bits); }
"""
_OPENCL_DOUBLES = f"""#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
INLINE u64 dg_bits(double x) {{ return as_ulong(x); }}
INLINE double dg_float(u64 bits) {{ return as_double(bits); }}
{_overloads("double")}#endif
"""
_WHOLE = [f"{sign}{bits}" for sign in "iu" for bits in (8, 16, 32, 64)]

_SAME = "exp exp2 log log2 log10 sqrt fmod floor ceil trunc rint sin cos tan sinh cosh tanh"
_INVERSES = ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
_FUNCTIONS = {name: name for name in _SAME.split()} | {"power": "pow"}
_FUNCTIONS |= {f"arc{name}": f"a{name}" for name in _INVERSES}

MSL = Dialect(
    _METAL + _COMMON + _TEMPLATES,
    "kernel void {name}({arguments},\n"
    "    uint lane_ [[thread_position_in_threadgroup]], uint lanes_ [[threads_per_threadgroup]],\n"
    "    uint group_ [[threadgroup_position_in_grid]], uint groups_ [[threadgroups_per_grid]]) {{\n"
    "const i64 lane = lane_, lanes = lanes_, group = group_, groups = groups_;",
    "{name} [[buffer({slot})]]",
    {op: f"metal::precise::{name}" for op, name in (_FUNCTIONS | {"divide": "divide"}).items()},
    fast_math=True,
)

CUDA = Dialect(
    _CUDA + _COMMON + _TEMPLATES,
    'extern "C" __global__ void __launch_bounds__(256) {name}({arguments}) {{\n'
    "const i64 lane = threadIdx.x, lanes = blockDim.x, group = blockIdx.x, groups = gridDim.x;",
    "{name}",
    _FUNCTIONS | {name: name for name in ("expm1", "log1p", "cbrt", "hypot")},
    fast_math=False,
)

OPENCL = Dialect(
    _OPENCL + _COMMON + _overloads("bool", *_WHOLE, "float") + _OPENCL_DOUBLES,
    "__kernel void {name}({arguments}) {{\n"
    "const i64 lane = get_local_id(0), lanes = get_local_size(0);\n"
    "const i64 group = get_group_id(0), groups = get_num_groups(0);",
    "{name}",
    CUDA.functions,
    fast_math=False,
    joins_stages=False,
)
