// As much of CUDA's language and library as a kernel may use, in C++.
#define __device__
#define __global__
#define __launch_bounds__(threads)
#define __shared__ static
#define __syncthreads emulator_barrier
extern "C" void emulator_barrier();
static struct { unsigned x; } threadIdx, blockDim, blockIdx, gridDim;
#define REINTERPRET(name, To, From) \
  static inline To name(From x) { To y; __builtin_memcpy(&y, &x, sizeof y); return y; }
REINTERPRET(__float_as_uint, unsigned, float) REINTERPRET(__uint_as_float, float, unsigned)
REINTERPRET(__double_as_longlong, long long, double)
REINTERPRET(__longlong_as_double, double, long long)
static inline int atomicExch(int* at, int value) { int old = *at; *at = value; return old; }
#define UNARY(name) float name(float) __asm__(#name "f"); double name(double) __asm__(#name);
#define BINARY(name) \
  float name(float, float) __asm__(#name "f"); double name(double, double) __asm__(#name);
#include "functions.h"
UNARY(expm1) UNARY(log1p) UNARY(cbrt) BINARY(hypot)
