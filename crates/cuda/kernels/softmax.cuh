// Softmax, its logarithms and their gradients. A team takes one lane, or one part of a long one, and reads it twice.
#include "exponentials.cuh"
#include "folds.cuh"
#include "lane.cuh"
#include "loops.cuh"
#include "teams.cuh"

enum Form { PLAIN, LOG, LOG_SUM_EXP };

// Lengths count packets.
template <int WIDTH, int DEPTH, int FORM, class In, class Out> struct Softmax {
    using T = Computed<Out>;
    using Fold = Exponentials<T>;
    using Total = typename Fold::Total;

    const char* input;
    // If lanes have several parts, a first launch with no `out` writes the total of each.
    char* out;
    Total* totals;
    Teams teams;
    Divisor parts;
    u64 length, part_length;
    i64 input_step, out_step;
    Loops<DEPTH, 2> lanes;

    void run() const {
        u64 lane = teams.team(), part = parts.split(lane), first = part * part_length + teams.member();
        bool exists = lane < lanes.steps;
        u64 end = exists ? least((part + 1) * part_length, length) : 0;
        auto offsets = lanes.at(lane);
        Lane<In, WIDTH> values = {input + offsets.of[0], input_step};
        Total total = Fold::empty();
        if (totals && out) {
            for (u64 i = teams.member(); exists && i < parts.size; i += teams.size)
                total = Fold::merge(total, totals[lane * parts.size + i]);
        } else {
#pragma unroll 2
            for (u64 i = first; i < end; i += teams.size)
                total = Fold::merge(total, Fold::lift(values.template read<T>(i)));
        }
        total = teams.fold<Fold>(total);

        bool leads = exists && teams.member() == 0;
        if (!out) {
            if (leads) totals[lane * parts.size + part] = total;
        } else if constexpr (FORM == LOG_SUM_EXP) {
            if (leads && part == 0)
                store<Out>(out + offsets.of[1], is_infinite(total.top) ? total.top : total.top + total.logarithm());
        } else {
            T normaliser = FORM == PLAIN ? 1 / total.sum() : total.logarithm();
#pragma unroll 2
            for (u64 i = first; i < end; i += teams.size) {
                auto x = values.template read<T>(i);
                Lane<Out, WIDTH>{out + offsets.of[1], out_step}.write(i, [&](int at) {
                    return FORM == PLAIN ? exp(x.at[at] - total.top) * normaliser : x.at[at] - total.top - normaliser;
                });
            }
        }
    }
};

template <int WIDTH, int DEPTH, int IS_LOG, class Stored> struct SoftmaxBackward {
    using T = Computed<Stored>;

    // The gradient of the output, the output, and the result.
    const char* operands[3];
    i64 steps[3];
    Teams teams;
    u64 length;
    Loops<DEPTH, 3> lanes;

    void run() const {
        u64 end = teams.team() < lanes.steps ? length : 0;
        auto offsets = lanes.at(teams.team());
        auto lane = [&](int at) { return Lane<Stored, WIDTH>{operands[at] + offsets.of[at], steps[at]}; };
        double sum = 0;
#pragma unroll 2
        for (u64 i = teams.member(); i < end; i += teams.size) {
            auto g = lane(0).read(i), y = IS_LOG ? g : lane(1).read(i);
            T terms = 0;
#pragma unroll
            for (int at = 0; at < WIDTH; at++) terms += IS_LOG ? g.at[at] : g.at[at] * y.at[at];
            sum += terms;
        }
        T total = teams.fold<Sum<double>>(sum);
#pragma unroll 2
        for (u64 i = teams.member(); i < end; i += teams.size) {
            auto g = lane(0).read(i), y = lane(1).read(i);
            lane(2).write(
                i, [&](int at) { return IS_LOG ? g.at[at] - exp(y.at[at]) * total : (g.at[at] - total) * y.at[at]; });
        }
    }
};
