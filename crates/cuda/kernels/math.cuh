// The functions of single elements that operators' expressions call, beside CUDA's own. Each agrees with its CPU twin.
#pragma once
#include "complex.cuh"

constexpr double PI = 3.14159265358979323846, LN_2 = 0.69314718055994530942, LN_10 = 2.30258509299404568402;

template <class T> bool is_infinite(T x) { return fabs(x) == T(infinity()); }
template <class T> bool is_infinite(Complex<T> z) { return is_infinite(z.re) || is_infinite(z.im); }
template <class T> bool is_finite(T x) { return !is_infinite(x) && !is_nan(x); }

template <class T> bool sign_bit(T x) {
    if constexpr (is_float<T>)
        return same_bits<If<is_same<T, float>, i32, i64>>(x) < 0;
    else
        return x < T(0);
}

// An integer as one whose sums and products wrap. Those of a signed one must not overflow.
template <class T> auto wrapping(T x) {
    if constexpr (is_same<Widest<T>, i64> && !is_same<T, bool>)
        return If<sizeof(T) == 8, u64, u32>(x);
    else
        return x;
}

template <class T> auto magnitude(T x) {
    if constexpr (is_complex<T>)
        return hypot(x.re, x.im);
    else if constexpr (is_float<T>)
        return fabs(x);
    else
        return x > 0 ? x : T(0 - u64(x));
}

template <class T> auto angle(T x) {
    if constexpr (is_complex<T>)
        return atan2(x.im, x.re);
    else
        return x < 0 ? T(PI) : is_nan(x) ? x : T(0);
}

inline int binary_exponent(double x) {
    int exponent = 0;
    if (is_finite(x)) frexp(x, &exponent);
    return exponent;
}

inline double mantissa(double x) {
    int exponent;
    return frexp(x, &exponent);
}

// Operators refuse an integer divisor of zero beforehand. Dividing by -1 may overflow, and wraps.
template <class T> T truncated_quotient(T x, T y) {
    if constexpr (is_float<T>)
        return trunc(x / y);
    else
        return y == 0 || (y < 0 && y == T(-1)) ? T(0 - u64(x)) : T(x / y);
}

template <class T> T truncated_remainder(T x, T y) {
    if constexpr (is_float<T>)
        return fmod(x, y);
    else
        return y == 0 || (y < 0 && y == T(-1)) ? T(0) : T(x % y);
}

template <class T> bool is_behind(T remainder, T y) { return remainder != 0 && (remainder < 0) != (y < 0); }

template <class T> T floored_remainder(T x, T y) {
    T rest = truncated_remainder(x, y);
    return is_behind(rest, y) ? T(rest + y) : rest;
}

template <class T> T floored_quotient(T x, T y) {
    T rest = truncated_remainder(x, y);
    if constexpr (is_float<T>) {
        T quotient = (x - rest) / y - T(is_behind(rest, y));
        return y == 0 ? x / y : quotient == 0 ? copysign(T(0), x / y) : round(quotient);
    } else {
        return truncated_quotient(x, y) - T(is_behind(rest, y));
    }
}

template <class T> T common_divisor(T x, T y) {
    while (y != 0) {
        T rest = truncated_remainder(x, y);
        x = y, y = rest;
    }
    return magnitude(x);
}

template <class T> T common_multiple(T x, T y) {
    T divisor = common_divisor(x, y);
    return divisor == 0 ? T(0) : magnitude(T(u64(truncated_quotient(x, divisor)) * u64(y)));
}

inline double bounded(double x, double limit) { return lesser(greater(x, -limit), limit); }

// In three factors, since the power alone may be out of range when the product is not.
inline double times_power_of_two(double x, double y) {
    double half = rint(bounded(y - bounded(y, 1000), 2000) / 2);
    return x * exp2(half) * exp2(half) * exp2(is_finite(y) ? bounded(y - 2 * half, 1001) : y);
}

// A minus sign on the absolute tolerance makes NaNs equal.
template <class T> bool is_close(T x, T y, T relative, T absolute) {
    auto error = magnitude(x - y);
    bool is_near = error <= magnitude(y) * magnitude(relative) + magnitude(absolute) && is_finite(error);
    return is_near || x == y || (is_nan(x) && is_nan(y) && sign_bit(cast<double>(absolute)));
}

// An integer is whole already.
#define ROUNDING(name, function) \
    template <class T> T name(T x) { \
        if constexpr (is_float<T>) \
            return function(x); \
        else \
            return x; \
    }
ROUNDING(round_down, floor)
ROUNDING(round_up, ceil)
ROUNDING(round_to_zero, trunc)
ROUNDING(round_to_even, rint)

// A negative count, like one beyond the width, shifts every bit out.
template <class T> T shift_left(T x, T count) { return u64(count) < 8 * sizeof(T) ? T(u64(x) << count) : T(0); }
template <class T> T shift_right(T x, T count) {
    return u64(count) < 8 * sizeof(T) ? T(x >> count) : T(x < 0 ? -1 : 0);
}

template <class T> T invert_bits(T x) { return T(~x); }
inline bool invert_bits(bool x) { return !x; }

template <class T> T logaddexp(T x, T y) { return (x > y ? x : y) + log1p(exp(x == y ? T(0) : -fabs(x - y))); }

// Complex functions are worked out in double precision.
namespace wide {

inline double l1_norm(c128 z) { return fabs(z.re) + fabs(z.im); }

// Kahan's form, in which neither part cancels.
inline c128 root(c128 z) {
    if (is_infinite(z.im) || z == c128{}) return {fabs(z.im), z.im};
    double scale = l1_norm(z) > 1 ? 0.5 : 2;
    c128 scaled = z * (scale * scale);
    double larger = sqrt((fabs(scaled.re) + magnitude(scaled)) / 2) / scale, smaller = fabs(z.im) / (2 * larger);
    return z.re >= 0 ? c128{larger, copysign(smaller, z.im)} : c128{smaller, copysign(larger, z.im)};
}

inline c128 exponential(c128 z) {
    if (is_infinite(z.re) && !is_finite(z.im)) return z.re < 0 ? c128{} : c128{z.re, not_a_number()};
    return z.im == 0 ? c128{exp(z.re), z.im} : c128{cos(z.im), sin(z.im)} * exp(z.re);
}

inline c128 exponential_less_one(c128 z) {
    if (z.im == 0) return {expm1(z.re), z.im};
    if (is_infinite(z.re)) return -1 + exponential(z);
    return {expm1(z.re) * cos(z.im) - 2 * squared_magnitude(sin(z.im / 2)), exp(z.re) * sin(z.im)};
}

inline c128 logarithm(c128 z) { return {log(magnitude(z)), angle(z)}; }

inline c128 logarithm_of_one_plus(c128 z) {
    return l1_norm(z) <= 0.5 ? c128{log1p(z.re * (2 + z.re) + z.im * z.im) / 2, angle(1 + z)} : logarithm(1 + z);
}

inline c128 power(c128 base, c128 exponent) {
    if (exponent == c128{}) return {1, 0};
    return base == c128{} && exponent.re > 0 ? c128{} : exponential(exponent * logarithm(base));
}

inline double sign_or_one(double x) { return is_nan(x) ? 1 : copysign(1.0, x); }
// Zero prevails over infinity and NaN.
inline double times(double a, double b) { return a == 0 || b == 0 ? 0 * sign_or_one(a) * sign_or_one(b) : a * b; }

inline c128 on_ellipse(double along, double across, c128 z) {
    if (is_infinite(z.re) && !is_finite(z.im)) return {along, not_a_number()};
    return {times(along, cos(z.im)), times(across, sin(z.im))};
}

inline c128 hyperbolic_sine(c128 z) { return on_ellipse(sinh(z.re), cosh(z.re), z); }
inline c128 hyperbolic_cosine(c128 z) { return on_ellipse(cosh(z.re), sinh(z.re), z); }

inline c128 hyperbolic_tangent(c128 z) {
    if (z.im == 0 || is_infinite(z.re)) return {tanh(z.re), copysign(0.0, z.im)};
    if (z.re == 0) return {z.re, tan(z.im)};
    if (fabs(z.re) > 20 && is_finite(z.im)) return {copysign(1.0, z.re), 2 * sin(2 * z.im) * exp(-2 * fabs(z.re))};
    double sine = sinh(z.re), cosine = cos(z.im);
    return c128{sine * cosh(z.re), sin(z.im) * cosine} / (sine * sine + cosine * cosine);
}

inline bool is_special(c128 z) { return is_infinite(z) || (z.re == 0 && is_nan(z.im)); }

// Kahan builds the inverse functions from the roots of 1 - z and 1 + z.
inline c128 arcsine(c128 z) {
    if (is_special(z)) return is_infinite(z) ? c128{atan2(z.re, fabs(z.im)), copysign(double(infinity()), z.im)} : z;
    c128 below = root({1 - z.re, -z.im}), above = root(1 + z);
    return {atan2(z.re, (below * above).re), asinh((conj(below) * above).im)};
}

inline c128 arccosine(c128 z) {
    if (is_special(z)) return PI / 2 - arcsine(z);
    c128 below = root({1 - z.re, -z.im}), above = root(1 + z);
    return {2 * atan2(below.re, above.re), asinh((conj(above) * below).im)};
}

inline c128 area_cosine(c128 z) {
    c128 turn = arccosine(z);
    return {fabs(turn.im), copysign(turn.re, z.im)};
}

inline c128 area_tangent(c128 z) {
    if (is_special(z)) return {copysign(0.0, z.re), is_nan(z.im) ? z.im : copysign(PI / 2, z.im)};
    return (logarithm_of_one_plus(z) - logarithm_of_one_plus(-z)) / 2;
}

// These turn a hyperbolic function into its circular twin, or the reverse.
inline c128 times_i(c128 z) { return {-z.im, z.re}; }
inline c128 over_i(c128 z) { return {z.im, -z.re}; }

}  // namespace wide

#define COMPLEX_FUNCTION(name, ...) \
    template <class T> Complex<T> name(Complex<T> x) { \
        using namespace wide; \
        c128 z = cast<c128>(x); \
        return cast<Complex<T>>(__VA_ARGS__); \
    }
COMPLEX_FUNCTION(sqrt, root(z))
COMPLEX_FUNCTION(exp, exponential(z))
COMPLEX_FUNCTION(exp2, exponential(z* LN_2))
COMPLEX_FUNCTION(expm1, exponential_less_one(z))
COMPLEX_FUNCTION(log, logarithm(z))
COMPLEX_FUNCTION(log2, logarithm(z) / LN_2)
COMPLEX_FUNCTION(log10, logarithm(z) / LN_10)
COMPLEX_FUNCTION(log1p, logarithm_of_one_plus(z))
COMPLEX_FUNCTION(sin, over_i(hyperbolic_sine(times_i(z))))
COMPLEX_FUNCTION(cos, hyperbolic_cosine(times_i(z)))
COMPLEX_FUNCTION(tan, over_i(hyperbolic_tangent(times_i(z))))
COMPLEX_FUNCTION(asin, arcsine(z))
COMPLEX_FUNCTION(acos, arccosine(z))
COMPLEX_FUNCTION(atan, over_i(area_tangent(times_i(z))))
COMPLEX_FUNCTION(sinh, hyperbolic_sine(z))
COMPLEX_FUNCTION(cosh, hyperbolic_cosine(z))
COMPLEX_FUNCTION(tanh, hyperbolic_tangent(z))
COMPLEX_FUNCTION(asinh, over_i(arcsine(times_i(z))))
COMPLEX_FUNCTION(acosh, area_cosine(z))
COMPLEX_FUNCTION(atanh, area_tangent(z))
COMPLEX_FUNCTION(sigmoid, 1 / (1 + exponential(-z)))

template <class T> T sigmoid(T x) {
    T small = exp(-fabs(x));
    return (x < 0 ? small : 1) / (1 + small);
}

template <class T> Complex<T> logaddexp(Complex<T> a, Complex<T> b) {
    Complex<T> top = a.re > b.re ? a : b, other = a.re > b.re ? b : a;
    return other.re == -T(infinity()) ? top : top + log(1 + exp(other - top));
}

template <class T> T power(T base, T exponent) {
    if constexpr (is_complex<T>) {
        return cast<T>(wide::power(cast<c128>(base), cast<c128>(exponent)));
    } else if constexpr (is_float<T>) {
        return pow(base, exponent);
    } else {
        if (exponent < T(0) && base != T(1) && base != T(-1)) return 0;
        u64 result = 1, factor = base;
        for (u64 rest = exponent; rest; rest >>= 1, factor *= factor) result *= rest & 1 ? factor : 1;
        return T(result);
    }
}
