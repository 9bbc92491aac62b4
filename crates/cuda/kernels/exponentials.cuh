// The greatest element of a lane and the sum of exponentials from there, found in one pass.
#pragma once
#include "math.cuh"

template <class T> struct Exponentials {
    // The terms of the maxima are exactly 1. Counting them apart keeps the digits of a total that is barely above 1.
    struct Total {
        double lesser, maxima;
        T top;

        double sum() const { return is_infinite(top) ? not_a_number() : maxima + lesser; }
        double logarithm() const { return is_infinite(top) ? not_a_number() : log1p(maxima - 1 + lesser); }
    };

    static Total empty() { return {0, 0, lowest<T>()}; }

    static Total merge(Total a, Total b) {
        if (a.top == b.top) return {a.lesser + b.lesser, a.maxima + b.maxima, a.top};
        bool leads = a.top > b.top || is_nan(a.top);
        Total high = leads ? a : b, low = leads ? b : a;
        return {high.lesser + (low.lesser + low.maxima) * exp(low.top - high.top), high.maxima, high.top};
    }

    template <int WIDTH> static Total lift(const Packet<T, WIDTH>& values) {
        T top = values.at[0], lesser = 0, maxima = 0;
#pragma unroll
        for (int i = 1; i < WIDTH; i++) top = greater(top, values.at[i]);
#pragma unroll
        for (int i = 0; i < WIDTH; i++) {
            bool is_top = WIDTH == 1 || values.at[i] == top;
            maxima += T(is_top), lesser += is_top ? T(0) : exp(values.at[i] - top);
        }
        return {lesser, maxima, top};
    }
};
