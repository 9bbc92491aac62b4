// Softmax and its logarithms. A team takes one lane, and reads it three times, the last two from cache.
#include "folds.cuh"
#include "loops.cuh"
#include "teams.cuh"

enum Form { PLAIN, LOG, LOG_SUM_EXP };

template <int DEPTH, int FORM, class In, class Out> struct Softmax {
    using T = Computed<Out>;

    const char* input;
    char* out;
    Teams teams;
    u64 length;
    i64 input_step, out_step;
    Loops<DEPTH, 2> lanes;

    void run() const {
        u64 lane = teams.team(), end = lane < lanes.steps ? length : 0;
        auto offsets = lanes.at(lane);
        auto at = [&](i64 i) { return load<In, T>(input + offsets.of[0] + i * input_step); };
        T top = lowest<T>();
#pragma unroll 4
        for (u64 i = teams.member(); i < end; i += teams.size) top = greater(top, at(i));
        top = teams.fold<Max<T>>(top);

        // The terms of the maxima are exactly 1. Counting them apart, in the imaginary part, keeps the digits of a
        // total that is barely above 1.
        c128 terms = {};
#pragma unroll 4
        for (u64 i = teams.member(); i < end; i += teams.size) {
            T gap = at(i) - top;
            if (gap == 0)
                terms.im += 1;
            else
                terms.re += exp(gap);
        }
        terms = teams.fold<Sum<c128>>(terms);

        double normaliser = FORM == PLAIN ? 1 / (terms.im + terms.re) : log1p(terms.im - 1 + terms.re);
        if constexpr (FORM == LOG_SUM_EXP) {
            if (lane < lanes.steps && teams.member() == 0)
                store<Out>(out + offsets.of[1], is_infinite(top) ? top : top + normaliser);
        } else {
#pragma unroll 4
            for (u64 i = teams.member(); i < end; i += teams.size) {
                T gap = at(i) - top;
                store<Out>(out + offsets.of[1] + i64(i) * out_step,
                           FORM == PLAIN ? exp(gap) * T(normaliser) : gap - T(normaliser));
            }
        }
    }
};
