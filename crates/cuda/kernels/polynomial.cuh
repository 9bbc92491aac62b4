// The classical orthogonal polynomials, by their recurrences.
#pragma once
#include "math.cuh"

// `kind` counts through Chebyshev's T, U, V and W, their shifted forms, Hermite's H and He, Laguerre's and Legendre's.
inline double orthogonal_polynomial(int kind, double x, double degree) {
    constexpr double LARGE = 0x1p256;
    degree = trunc(degree);
    if (degree <= 0) return degree == 0;
    if (!(degree <= 1e8)) return not_a_number();
    if (kind / 4 == 1) x = 2 * x - 1;
    double previous = 0, value = 1, scale = 1;
    for (double k = 0; k < degree; k++) {
        double factor = 2 * x, weight = kind < 8 ? 1 : kind == 8 ? 2 * k : k, divisor = kind < 10 ? 1 : k + 1;
        if (kind < 8 && k == 0) factor = kind % 4 == 0 ? x : kind % 4 == 1 ? factor : factor + (kind % 4 == 2 ? -1 : 1);
        if (kind > 8) factor = kind == 9 ? x : kind == 10 ? 2 * k + 1 - x : (2 * k + 1) * x;
        double next = (factor * value - (is_infinite(previous) ? 0 : weight * previous)) / divisor;
        previous = value, value = next;
        if (fabs(value) > LARGE) previous /= LARGE, value /= LARGE, scale *= LARGE;
    }
    return value == 0 ? value : value * scale;
}
