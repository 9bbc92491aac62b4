// Threads that share one row, column or other lane, and combine their values in a fixed order.
#pragma once
#include "element.cuh"

template <class T> T shuffle(T value, u32 lane) {
    u32 words[(sizeof(T) + 3) / 4] = {};
    memcpy(words, &value, sizeof value);
#pragma unroll
    for (u32& word : words) word = shuffle_word(word, lane);
    memcpy(&value, words, sizeof value);
    return value;
}

// The merged values of the earlier members, and of all of them.
template <class Total> struct Running {
    Total before, total;
};

// A team is `size` threads of a block, `stride` apart. Both are powers of two, and either the stride is 1 or their
// product is BLOCK.
struct Teams {
    u64 stride, size;

    u32 member() const { return threadIdx.x / u32(stride) % u32(size); }

    u64 team() const {
        return u64(blockIdx.x) * (BLOCK / u32(size)) +
               (stride == 1 ? threadIdx.x / u32(size) : threadIdx.x % u32(stride));
    }

    // Every thread of the block must call this at once. Members in one warp meet by shuffles, and warps in shared
    // memory.
    template <class Fold, class Total> Running<Total> scan(Total value) const {
        if (size == 1) return {Fold::empty(), value};
        u32 thread = threadIdx.x, step = stride, span = stride * size, local = least(span, WARP),
            within = thread % local;
        for (u32 distance = step; distance < local; distance *= 2) {
            Total earlier = shuffle(value, thread - distance);
            if (within >= distance) value = Fold::merge(earlier, value);
        }
        Total previous = shuffle(value, thread - step);
        Total before = within >= step ? previous : Fold::empty();
        u32 last = step < local ? thread - within + local - step + thread % step : thread;
        if (span <= WARP) return {before, shuffle(value, last)};

        __shared__ Total totals[BLOCK];
        totals[thread] = value;
        __syncthreads();
        u32 jump = step < WARP ? WARP : step, first = last - last % span / jump * jump;
        Total total = Fold::empty();
        for (u32 place = first; place < first + span; place += jump) {
            if (place == last) before = Fold::merge(total, before);
            total = Fold::merge(total, totals[place]);
        }
        __syncthreads();
        return {before, total};
    }

    template <class Fold, class Total> Total fold(Total value) const { return scan<Fold>(value).total; }
};
