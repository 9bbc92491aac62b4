// Modified Bessel functions, and Airy's. Their CPU twins explain the methods.
#pragma once
#include "special.cuh"

inline double modified_i(double order, double x, bool scaled) {
    double size = fabs(x), term = 1, total = 1;
    for (double k = 1; fabs(term) > NEGLIGIBLE * total; k++) {
        term *=
            size < 20 ? size / (2 * k) * (size / (2 * (k + order))) : ((k - 0.5) * (k - 0.5) - order) / (2 * k * size);
        total += term;
    }
    if (size < 20) return total * (order == 0 ? 1 : x / 2) * (scaled ? exp(-size) : 1);
    double root = scaled ? 1 : exp(size / 2);
    double value = is_infinite(root) ? root : total / sqrt(2 * PI) / sqrt(size) * root * root;
    return order == 0 ? value : copysign(value, x);
}

inline double k_integral(double order, double x) {
    double step = 7. / 32, side = 0;
    for (int i = 29; i > 0; i--) {
        double square = i * i * step * step, excess = square / x;
        double weight = order == 0 || order == 1 ? 1 + order * excess : cosh(2 * order * asinh(sqrt(excess / 2)));
        side += exp(-square) * weight / sqrt(2 + excess);
    }
    return (2 * side + SQRT_HALF) * step / sqrt(x);
}

inline double modified_k(double order, double x, bool scaled) {
    if (x == 0) return infinity();
    if (x >= 1) return k_integral(order, x) * (scaled ? 1 : exp(-x));
    if (!(x > 0)) return not_a_number();
    double term = 1, harmonic = LN_2 - EULER - log(x), total = 0;
    for (double k = 0; k < 12 && term != 0; k++) {
        total += term * (order == 0 ? harmonic : (1 - 2 * k * harmonic) / x);
        term *= x * x / (4 * (k + 1) * (k + 1));
        harmonic += 1 / (k + 1);
    }
    return total * (scaled ? exp(x) : 1);
}

inline double airy(double x) {
    double root = sqrt(fabs(x)), phase = 2 * fabs(x) * root / 3;
    if (x > 1.4) return x > 200 ? 0 : root / (PI * sqrt(3.)) * k_integral(1. / 3, phase) * exp(-phase);
    if (!(x >= -10)) {
        double wave = cos(phase) + sin(phase), next = sin(phase) - cos(phase), term = 1, total = 0;
        for (double k = 1; k < 28; k++) {
            total += term * wave;
            term *= (6 * k - 5) * (6 * k - 1) / (72 * k * phase);
            double after = -wave;
            wave = next, next = after;
        }
        return total / sqrt(2 * PI * root);
    }
    double value = 0.3550280538878172, slope = -0.2588194037928068;
    for (double at = 0; at != x;) {
        double step = x - at < -1 ? -1 : x - at, older = 0, old = value, term = slope * step, rise = term, turn = 0;
        for (double k = 2; k < 34; k++) {
            double next = step * step * (at * old + step * older) / (k * (k - 1));
            older = old, old = term, term = next;
            rise += term, turn += k * term;
        }
        value += rise, slope += turn / step, at += step;
    }
    return value;
}

inline double spherical_j0(double x) { return x == 0 ? 1 : is_infinite(x) ? 0 : sin(x) / x; }
