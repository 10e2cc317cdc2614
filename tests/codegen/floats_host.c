/* The tail's functions over arrays, for a test on this computer. */
#include "network_float.h"

#define EXPORTED(name, value)                                                                      \
    __attribute__((visibility("default"))) void all_##name(const float *x, const float *y,         \
                                                           float *results, int count, int width) { \
        for (int i = 0; i < count; i++, x += width, y += width)                                    \
            results[i] = value;                                                                    \
    }

EXPORTED(Add, plus(*x, *y))
EXPORTED(Sub, minus(*x, *y))
EXPORTED(Mul, times(*x, *y))
EXPORTED(Div, over(*x, *y))
EXPORTED(Relu, relu(*x))
EXPORTED(Neg, negative(*x))
EXPORTED(Abs, absolute(*x))
EXPORTED(Sqrt, square_root(*x))
EXPORTED(Sign, sign(*x))
EXPORTED(Exp, exponential(*x))
EXPORTED(Log, natural_logarithm(*x))
EXPORTED(Sigmoid, sigmoid(*x))
EXPORTED(Sin, sine(*x))
EXPORTED(Cos, cosine(*x))
EXPORTED(Atan, arc_tangent(*x))
EXPORTED(Cast, from_integer(bits_of(*x)))
EXPORTED(ReduceSum, total(x, width))
EXPORTED(ArgMax, place_of_largest(x, width))
EXPORTED(Dense, dense(0.25f, y, x, width))
