// Special functions that CUDA lacks.
#pragma once
#include "math.cuh"

// sin(pi x) and cos(pi x), as the parts of one number, reduced exactly before the product rounds.
inline c128 half_turns(double x) {
    double nearest = rint(x), rest = PI * (x - nearest);
    return c128{cos(rest), sin(rest)} * (fmod(nearest, 2.0) == 0 ? 1 : -1);
}

inline double sinc(double x) { return x == 0 ? 1 : half_turns(x).im / (PI * x); }
inline c128 sinc(c128 z) {
    return z == c128{} ? c128{1, 0} : wide::over_i(wide::hyperbolic_sine(wide::times_i(z * PI))) / (z * PI);
}

// A negative margin means no clamping. Near one half, the ratio is taken as its distance from 1.
template <class T> T logit(T x, T margin) {
    T p = margin < 0 ? x : x < margin ? margin : x > 1 - margin ? 1 - margin : x;
    return p < T(0.25) ? log(p / (1 - p)) : log1p((p + p - 1) / (1 - p));
}

// The highest derivative whose factorial a double holds.
constexpr int MAX_POLYGAMMA = 171;

// A derivative of the cotangent at pi x, which is a polynomial in the cotangent.
inline double cotangent_derivative(int order, double x) {
    double coefficients[MAX_POLYGAMMA + 3] = {0, 1};
    for (int degree = 2; degree < order + 2; degree++) {
        double below = 0;
        for (int i = 0; i <= degree; i++) {
            double slope = coefficients[i] * i;
            coefficients[i] = -coefficients[i + 1] * (i + 1) - below;
            below = slope;
        }
    }
    c128 turn = half_turns(x);
    double total = 0;
    for (int i = order + 1; i >= 0; i--) total = total * (turn.re / turn.im) + coefficients[i];
    return total;
}

// A series ends at a term that is a negligible share of its sum.
constexpr double EULER = 0.57721566490153286061, NEGLIGIBLE = 1e-17;

// For an even index from 2 to 16.
inline double bernoulli_number(int index) {
    const double bernoulli[] = {1. / 6, -1. / 30, 1. / 42, -1. / 30, 5. / 66, -691. / 2730, 7. / 6, -3617. / 510};
    return bernoulli[index / 2 - 1];
}

// Steps up to where the asymptotic series holds.
inline double positive_polygamma(int order, double x) {
    double n = order, total = 0;
    for (; x < 12 + 2 * n; x += 1) total += pow(x, -n - 1);
    total += (order == 0 ? -log(x) : pow(x, -n) / n) + pow(x, -n - 1) / 2;
    double factor = pow(x, -n - 2) * (n + 1) / 2;
    for (int k = 2; k <= 16; k += 2) {
        total += bernoulli_number(k) * factor;
        factor *= (n + k) * (n + k + 1) / ((k + 1) * (k + 2) * x * x);
    }
    return (order % 2 ? 1 : -1) * tgamma(n + 1) * total;
}

inline double polygamma(int order, double x) {
    double sign = order % 2 ? 1 : -1;
    if (order > MAX_POLYGAMMA) return not_a_number();
    if (x <= 0 && x == floor(x))
        return order > 0 ? sign * infinity() : x == 0 ? copysign(infinity(), -x) : not_a_number();
    if (x < 0) return -sign * positive_polygamma(order, 1 - x) - pow(PI, order + 1.0) * cotangent_derivative(order, x);
    return positive_polygamma(order, x);
}

constexpr double SQRT_HALF = 0.70710678118654752440, ERF_SLOPE = 1.12837916709551257390;
// The standard normal density at 0.
constexpr double PEAK = SQRT_HALF * ERF_SLOPE / 2;

template <class T> T gate(T x, T linear, T cubic) { return sigmoid(x * (linear + (cubic == 0 ? 0 : cubic * x * x))); }

template <class T> T gated_slope(T x, T linear, T cubic) {
    T open = gate(x, linear, cubic);
    return open * (1 + (1 - open) * x * (linear + 3 * cubic * x * x));
}

inline double scaled_erfc(double x) {
    double square = x * x, series = 1;
    if (!(x > 25)) return exp(square) * erfc(x);
    for (int term = 8; term > 0; term--) series = 1 - series * (2 * term - 1) / (2 * square);
    return series * (ERF_SLOPE / 2) / x;
}

// Where erfc is `tail`, which is at most one half: Newton's method on the logarithm, from Winitzki's approximation.
inline double invert_tail(double tail) {
    if (tail == 0) return infinity();
    double spread = log(tail) + log(2 - tail), middle = 2 / (PI * 0.147) + spread / 2;
    double x = sqrt(sqrt(middle * middle - spread / 0.147) - middle);
    for (int step = 0; step < 3; step++) {
        double scaled = scaled_erfc(x);
        x += (log(scaled) - x * x - log(tail)) * scaled / ERF_SLOPE;
    }
    return x;
}

inline double inverse_erf(double y) {
    if (fabs(y) > 0.5) return copysign(invert_tail(1 - fabs(y)), y);
    double x = y / ERF_SLOPE * (1 + PI / 12 * y * y);
    for (int step = 0; step < 3; step++) x -= (erf(x) - y) * exp(x * x) / ERF_SLOPE;
    return x;
}

inline double ndtri(double p) { return (p < 0.25 ? -invert_tail(2 * p) : inverse_erf(2 * p - 1)) / SQRT_HALF; }

inline double log_ndtr(double x) {
    double t = x * SQRT_HALF;
    return x < -1 ? log(scaled_erfc(-t) / 2) - t * t : log1p(erfc(t) / -2);
}
