// Binary search, and the product of a sparse matrix with a dense one. Each has a thread for each result.
#include "folds.cuh"
#include "loops.cuh"

// NaN is the greatest.
template <class T> struct Search {
    i64* out;
    const T *sorted, *values;
    u64 count, length, right;
    Divisor values_per_lane;

    static bool precedes(T a, T b) { return a < b || (is_nan(b) && !is_nan(a)); }

    void run() const {
        if (thread_index() >= count) return;
        const T *lane = sorted + values_per_lane.quotient(thread_index()) * length, value = values[thread_index()];
        u64 low = 0;
        for (u64 high = length; low < high;) {
            u64 middle = (low + high) / 2;
            if (right ? precedes(value, lane[middle]) : !precedes(lane[middle], value))
                high = middle;
            else
                low = middle + 1;
        }
        out[thread_index()] = low;
    }
};

template <class T> struct CombineRows {
    using Fold = Sum<T>;

    T* out;
    const u64 *starts, *columns;
    const T *weights, *table;
    u64 height, terms, table_height;
    Divisor width;

    void run() const {
        u64 row = thread_index(), place = width.split(row);
        if (row >= height) return;
        auto total = Fold::empty();
        for (u64 term = starts[row], end = least(starts[row + 1], terms); term < end; term++) {
            T entry = table[least(columns[term], table_height - 1) * width.size + place];
            total = total + Fold::lift(weights[term], 0, 0) * Fold::lift(entry, 0, 0);
        }
        out[thread_index()] = cast<T>(Fold::finish(total));
    }
};
