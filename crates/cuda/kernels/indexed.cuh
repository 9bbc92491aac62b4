// Gather and scatter. A scatter uses no atomics: values that meet in one place do so in a fixed order.
#include "fault.cuh"
#include "folds.cuh"
#include "loops.cuh"

// The looked-up dimension of the table.
struct Along {
    i64 size, stride;

    // The clamp keeps an index that has changed since it was checked inside the table.
    i64 position(const char* index) const {
        i64 given = load<i64>(index);
        return least<u64>(given < 0 ? given + size : given, size - 1);
    }
};

// The indices that are allowed.
struct Range {
    i64 low, high;
    Reporter reporter;

    bool check(const char* address) const {
        i64 index = load<i64>(address);
        if (index < low || index >= high) return reporter.report(index, high), false;
        return true;
    }
};

// Sets `stops` if an index is out of range. A single block also clears it otherwise.
template <int DEPTH> struct FindBadIndex {
    const char* indices;
    u64* stops;
    u64 blocks;
    Range range;
    Loops<DEPTH, 1> loops;

    void run() const {
        bool is_bad = false;
#pragma unroll 4
        for (u64 step = thread_index(); step < loops.steps; step += blocks * BLOCK)
            is_bad |= !range.check(indices + loops.at(step).of[0]);
        is_bad = __syncthreads_or(is_bad);
        if (threadIdx.x == 0 && (is_bad || blocks == 1)) *stops = is_bad;
    }
};

// A bad index gives zeros.
template <int DEPTH, class T> struct Gather {
    char* out;
    const char *indices, *table;
    Along along;
    Range range;
    Loops<DEPTH, 3> loops;

    void run() const {
        if (thread_index() >= loops.steps) return;
        auto offsets = loops.at(thread_index());
        const char* index = indices + offsets.of[1];
        *pointer<T>(out + offsets.of[0]) =
            range.check(index) ? *pointer<T>(table + offsets.of[2] + along.position(index) * along.stride) : T();
    }
};

// A thread takes a whole lane, in order.
template <int DEPTH, template <class> class FoldOf, class Stored> struct ScatterInTurn {
    using Fold = FoldOf<Computed<Stored>>;

    const char *values, *indices;
    char* table;
    // Null if the indices need no check.
    const u64* stops;
    Along along;
    i64 count, value_step, index_step;
    Loops<DEPTH, 3> lanes;

    static auto lifted(const char* address) { return Fold::lift(load<Stored>(address), 0, 0); }

    void run() const {
        if (thread_index() >= lanes.steps || (stops && *stops)) return;
        auto offsets = lanes.at(thread_index());
        for (i64 i = 0; i < count; i++) {
            char* place =
                table + offsets.of[2] + along.position(indices + offsets.of[1] + i * index_step) * along.stride;
            store<Stored>(place,
                          Fold::finish(Fold::merge(lifted(place), lifted(values + offsets.of[0] + i * value_step))));
        }
    }
};

// The indices of each lane are sorted, and the thread at the start of a run of equal ones merges its values. So that a
// long run does not keep one thread busy, a first launch merges the values that begin each chunk.
template <int DEPTH, template <class> class FoldOf, class Stored> struct ScatterSorted {
    using Fold = FoldOf<Computed<Stored>>;
    using Total = typename Fold::Total;
    enum { VALUES, INDICES, TABLE, TOTALS, RANK };

    // `order` is laid out like `sorted`, and says where each of those came from.
    const char *values, *sorted, *order;
    // Null in the first launch, whose loops take a chunk at a time.
    char* table;
    char* totals;
    const u64* stops;
    Along along;
    i64 count, chunk, value_step, index_step, total_step;
    Loops<DEPTH, 5> loops;

    void run() const {
        if (thread_index() >= loops.steps || (stops && *stops)) return;
        auto offsets = loops.at(thread_index());
        i64 first = offsets.of[RANK], lane = offsets.of[INDICES] - first * index_step;
        auto position = [&](i64 rank) { return along.position(sorted + lane + rank * index_step); };
        auto value = [&](i64 rank) {
            i64 source = load<i64>(order + lane + rank * index_step);
            return Fold::lift(load<Stored>(values + offsets.of[VALUES] + (source - first) * value_step), 0, 0);
        };
        auto total_at = [&](i64 rank) {
            return pointer<Total>(totals + offsets.of[TOTALS] + rank / chunk * total_step);
        };

        i64 own = position(first), rank = first + 1;
        if (table && first > 0 && position(first - 1) == own) return;
        Total total = value(first);
        for (; rank < count && rank & (chunk - 1) && position(rank) == own; rank++)
            total = Fold::merge(total, value(rank));
        if (!table) {
            *total_at(first) = total;
            return;
        }
        for (; rank < count && position(rank) == own; rank += chunk) total = Fold::merge(total, *total_at(rank));
        char* place = table + offsets.of[TABLE] + own * along.stride;
        store<Stored>(place, Fold::finish(Fold::merge(Fold::lift(load<Stored>(place), 0, 0), total)));
    }
};
