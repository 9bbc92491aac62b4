// Running results. A team takes one part of one lane. If there are several parts, a first launch finds their totals.
#include "folds.cuh"
#include "loops.cuh"
#include "teams.cuh"

template <int DEPTH, template <class> class FoldOf, class In, class Compute, class Out> struct Scan {
    using T = Computed<Compute>;
    using Fold = FoldOf<T>;
    using Total = typename Fold::Total;
    // Neighbours that a thread takes in each round.
    static constexpr int ITEMS = 4;

    const char* input;
    // Null in the launch that finds the totals.
    char* out;
    char* totals;
    Teams teams;
    Divisor lane_count;
    u64 parts, part_length, length;
    i64 input_step, out_step;
    Loops<DEPTH, 2> lanes;

    Total& total_of(u64 part, u64 lane) const {
        return *pointer<Total>(totals + (part * lane_count.size + lane) * TOTAL_BYTES);
    }

    Total total_before(u64 part, u64 lane) const {
        u64 share = (part + teams.size - 1) / teams.size;
        Total total = Fold::empty();
        for (u64 earlier = teams.member() * share; earlier < least((teams.member() + 1) * share, part); earlier++)
            total = Fold::merge(total, total_of(earlier, lane));
        return teams.fold<Fold>(total);
    }

    void run() const {
        u64 part = teams.team(), lane = lane_count.split(part);
        auto offsets = lanes.at(lane);
        u64 start = part * part_length, end = part < parts ? least(start + part_length, length) : 0;
        Total carried = out && parts > 1 ? total_before(part < parts ? part : 0, lane) : Fold::empty();
        for (u64 round = 0; round < part_length; round += ITEMS * teams.size) {
            u64 first = start + round + ITEMS * teams.member();
            Total running[ITEMS], own = Fold::empty();
#pragma unroll
            for (int i = 0; i < ITEMS; i++) {
                if (first + i < end)
                    own = Fold::merge(own, Fold::lift(load<In, T>(input + offsets.of[0] + i64(first + i) * input_step),
                                                      0, first + i));
                running[i] = own;
            }
            auto team = teams.scan<Fold>(own);
            Total before = Fold::merge(carried, team.before);
#pragma unroll
            for (int i = 0; i < ITEMS; i++)
                if (out && first + i < end)
                    store<Out>(out + offsets.of[1] + i64(first + i) * out_step,
                               Fold::finish(Fold::merge(before, running[i])));
            carried = Fold::merge(carried, team.total);
        }
        if (!out && part < parts && teams.member() == 0) total_of(part, lane) = carried;
    }
};
