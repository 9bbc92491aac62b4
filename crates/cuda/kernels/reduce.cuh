// Reductions. A team folds one part of one result. If there are several parts, a second launch folds their totals.
#include "folds.cuh"
#include "loops.cuh"
#include "teams.cuh"

// `folded` counts packets of WIDTH contiguous, aligned elements.
template <int WIDTH, int DEPTH, template <class> class FoldOf, class In, class Compute, class Out> struct Reduce {
    using T = Computed<Compute>;
    using Fold = FoldOf<T>;
    using Total = typename Fold::Total;
    using Whole = Packet<In, WIDTH>;
    // Loads that a thread has in flight.
    static constexpr int AHEAD = 4;

    const char* input;
    char* out;
    const char* centres;
    // A row of totals for each part: written if there are several parts, and otherwise read if there is no input.
    char* totals;
    Teams teams;
    Divisor results;
    u64 parts, part_length;
    Loops<DEPTH, 3> kept;
    Loops<DEPTH, 1> folded;

    Total& total_of(u64 part, u64 result) const {
        return *pointer<Total>(totals + (part * results.size + result) * TOTAL_BYTES);
    }

    Total fold_input(const char* start, double centre, u64 step, u64 end) const {
        Total total = Fold::empty();
        for (; step < end; step += AHEAD * teams.size) {
            Whole packets[AHEAD];
#pragma unroll
            for (int i = 0; i < AHEAD; i++)
                if (step + i * teams.size < end)
                    packets[i] = *pointer<Whole>(start + folded.at(step + i * teams.size).of[0]);
#pragma unroll
            for (int i = 0; i < AHEAD; i++) {
                if (step + i * teams.size >= end) break;
#pragma unroll
                for (int j = 0; j < WIDTH; j++)
                    total = Fold::merge(
                        total, Fold::lift(cast<T>(packets[i].at[j]), centre, (step + i * teams.size) * WIDTH + j));
            }
        }
        return total;
    }

    void run() const {
        u64 part = teams.team(), result = results.split(part);
        auto offsets = kept.at(result);
        u64 first = part * part_length + teams.member(), end = least((part + 1) * part_length, folded.steps);
        Total total = Fold::empty();
        if (part < parts && input) {
            total = fold_input(input + offsets.of[0], centres ? load<double>(centres + offsets.of[2]) : 0, first, end);
        } else if (part < parts) {
            for (u64 step = first; step < end; step += teams.size) total = Fold::merge(total, total_of(step, result));
        }
        total = teams.fold<Fold>(total);
        if (part >= parts || teams.member() > 0) return;
        if (parts > 1)
            total_of(part, result) = total;
        else
            store<Out>(out + offsets.of[1], Fold::finish(total));
    }
};
