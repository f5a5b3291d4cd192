// What both Metal and CUDA have. Metal has no erf, expm1, log1p, cbrt or hypot.
UNARY(exp) UNARY(exp2) UNARY(log) UNARY(log2) UNARY(log10) UNARY(sqrt)
UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(rint)
UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan)
UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh)
BINARY(pow) BINARY(fmod) BINARY(atan2) BINARY(divide)
