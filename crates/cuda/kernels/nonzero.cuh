// Mask compaction. A first launch counts the true elements of each block; once the counts are summed, a second writes
// their coordinates.
#include "folds.cuh"
#include "loops.cuh"
#include "teams.cuh"

template <int DEPTH> struct Nonzero {
    const char* mask;
    // The count of each block in the first launch, and the running count in the second.
    i64* counts;
    // Null in the first launch.
    i64* coordinates;
    u64 length, items, rank;
    Divisor sizes[DEPTH];

    void run() const {
        u64 first = thread_index() * items, end = least(first + items, length), own = 0;
        for (u64 i = first; i < end; i++) own += load<Bool>(mask + i);
        auto block = Teams{1, BLOCK}.scan<Sum<i64>>(own);
        if (!coordinates) {
            if (threadIdx.x == 0) counts[blockIdx.x] = block.total;
            return;
        }
        u64 row = (blockIdx.x > 0 ? counts[blockIdx.x - 1] : 0) + block.before;
        // Another stream may have changed the mask since it was counted.
        for (u64 i = first; i < end && row < counts[blockIdx.x]; i++) {
            if (!load<Bool>(mask + i)) continue;
            u64 rest = i;
            for (u64 dim = rank; dim-- > 0;) coordinates[row * rank + dim] = sizes[dim].split(rest);
            row++;
        }
    }
};
