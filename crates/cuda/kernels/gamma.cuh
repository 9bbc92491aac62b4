// The incomplete gamma functions, a gamma deviate's derivative, and Hurwitz's zeta. Their CPU twins explain the
// methods.
#pragma once
#include "special.cuh"

constexpr double LARGE_SHAPE = 1e6;

inline double gamma_deviance(double a, double x) {
    double excess = (x - a) / a, t = excess / (2 + excess), rest = 0;
    if (fabs(excess) > 0.5) return excess - log(x / a);
    for (int k = 19; k > 0; k--) rest = (rest + 1. / (2 * k + 1)) * t * t;
    return t * (excess - 2 * rest);
}

inline double poisson_mass(double a, double x) {
    if (a < 12) {
        double root = exp(-x / 2);
        return root == 0 ? 0 : pow(x, a) * root / tgamma(a + 1) * root;
    }
    double stirling = 0;
    for (int k = 16; k > 0; k -= 2) stirling = stirling / (a * a) + bernoulli_number(k) / (k * (k - 1));
    return exp(-a * gamma_deviance(a, x) - stirling / a) / sqrt(2 * PI * a);
}

inline double legendre_fraction(double a, double x, double& slope) {
    double n = floor(12 + 110 / x + 11 * pow(a, 1. / 3)), rest = x - a + (2 * n + 1);
    for (slope = -1; n > 0; n--) {
        double part = n * (a - n) / rest;
        slope = (n - part * slope) / rest - 1;
        rest = x - a + (2 * n - 1) + part;
    }
    return rest;
}

inline double incomplete_gamma(double a, double x, bool upper) {
    if (!(a >= 0 && x >= 0) || (a == x && (a == 0 || is_infinite(a)))) return not_a_number();
    if (a == 0 || x == 0 || is_infinite(a) || is_infinite(x)) return (x > a) != upper;
    if (a >= LARGE_SHAPE) {
        double exponent = a * gamma_deviance(a, x), sign = upper ? 1 : -1;
        if (exponent > 750) return (x > a) != upper;
        double root = copysign(sqrt(exponent), x - a), eta = root * sqrt(2 / a), series = 0;
        const double first[] = {-139. / 777600, 1. / 2835, 1. / 864, -2. / 135, 1. / 12, -1. / 3};
        for (int i = 0; i < 6; i++) series = series * eta + first[i];
        series += ((eta / 378 - 1. / 288) * eta - 1. / 540) / a;
        return erfc(sign * root) / 2 + sign * exp(-exponent) / sqrt(2 * PI * a) * series;
    }
    if (x >= a + 1) {
        double slope, above = poisson_mass(a, x) * a / legendre_fraction(a, x, slope);
        return upper ? above : 1 - above;
    }
    if (upper && a < 0.5) {
        double exponent = a * log(x) - lgamma(1 + a) + EULER * (a - ((1 + a) - 1)), series = 0;
        for (double n = 23; n > 0; n--) series = (series + 1 / (a + n)) * -x / n;
        return -expm1(exponent) - exp(exponent) * a * series;
    }
    double term = 1, total = 1;
    for (double n = 1; term > NEGLIGIBLE * total; n++) term *= x / (a + n), total += term;
    double below = poisson_mass(a, x) * total;
    if (below > 1) below = 1;
    return upper ? 1 - below : below;
}

inline double log_deviate_slope(double a, double log_x) {
    double x = exp(log_x);
    if (!(a > 0 && is_finite(a) && is_finite(x))) return not_a_number();
    if (a >= LARGE_SHAPE) {
        double log_ratio = log_x - log(a);
        return (log_ratio == 0 ? 1 : log_ratio / expm1(log_ratio)) * (1 + 1 / (6 * a)) / a;
    }
    if (x >= a + 1) {
        double slope, value = legendre_fraction(a, x, slope);
        return (log_x - positive_polygamma(0, a) - slope / value) / value;
    }
    double term = 1, weight = positive_polygamma(0, a + 1) - log_x, total = 0;
    for (double n = 1; term > NEGLIGIBLE; n++) total += term * weight, term = term * x / (a + n), weight += 1 / (a + n);
    return total / a;
}

inline double positive_zeta(double s, double q) {
    double total = 0;
    for (; q < 12 + 2 * s; q++) {
        double term = pow(q, -s);
        total += term;
        if (term <= NEGLIGIBLE * total) return total;
    }
    double factor = s / (2 * q), series = 0.5;
    for (int k = 2; k <= 16; k += 2) {
        series += bernoulli_number(k) * factor;
        factor *= (s + k - 1) / q * ((s + k) / q) / ((k + 1) * (k + 2));
    }
    return total + pow(q, 1 - s) * (1 / (s - 1) + series / q);
}

inline double hurwitz_zeta(double s, double q) {
    if (s == 1 || (s > 1 && q <= 0 && q == floor(q))) return infinity();
    if (!(s > 1 && (q > 0 || (q < 0 && s == floor(s))))) return not_a_number();
    if (q > 0) return positive_zeta(s, q);
    double negative = positive_zeta(s, ceil(q) - q) - positive_zeta(s, 1 - q);
    return positive_zeta(s, q - floor(q)) + (fmod(s, 2.) == 0 ? negative : -negative);
}
