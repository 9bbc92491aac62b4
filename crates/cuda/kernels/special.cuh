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

// Steps up to where the asymptotic series holds.
inline double positive_polygamma(int order, double x) {
    const double bernoulli[] = {1. / 6, -1. / 30, 1. / 42, -1. / 30, 5. / 66, -691. / 2730, 7. / 6, -3617. / 510};
    double n = order, total = 0;
    for (; x < 12 + 2 * n; x += 1) total += pow(x, -n - 1);
    total += (order == 0 ? -log(x) : pow(x, -n) / n) + pow(x, -n - 1) / 2;
    double factor = pow(x, -n - 2) * (n + 1) / 2;
    for (int k = 2; k <= 16; k += 2) {
        total += bernoulli[k / 2 - 1] * factor;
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
