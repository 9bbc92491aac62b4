// A stable merge sort of each lane. Values become unsigned keys that carry their position, so no two entries tie.
// Short runs are sorted in shared memory, and then merged in pairs; a run keeps only as many entries as are wanted.
#include "loops.cuh"

template <class Key> struct alignas(2 * sizeof(Key)) Entry {
    Key key, position;

    // Fills up a run, and follows every real entry.
    static Entry padding() { return {Key(-1), Key(-1)}; }

    bool operator<(Entry other) const { return key < other.key || (key == other.key && position < other.position); }
};

// Orders as the values do, with both zeros equal and NaN last.
template <class Key, class T> Key key_of(T x) {
    constexpr Key SIGN = Key(1) << (8 * sizeof(Key) - 1);
    if constexpr (is_float<T>) {
        Key bits = same_bits<Key>(If<sizeof(Key) == 4, float, double>(x == 0 ? 0 : x));
        return is_nan(x) ? Key(-1) : bits & SIGN ? ~bits : bits | SIGN;
    } else {
        return T(-1) < T(0) ? Key(x) ^ SIGN : Key(x);
    }
}

// A bitonic network. A block sorts the runs that fill one tile, whose `width` is a power of two.
template <int DEPTH, class In, class Key> struct SortRuns {
    static constexpr u32 TILE = 2048;

    const char* input;
    Entry<Key>* runs;
    u64 length, descending, width, kept;
    i64 step;
    Divisor runs_per_lane;
    Loops<DEPTH, 1> lanes;

    void run() const {
        __shared__ Entry<Key> tile[TILE];
        u32 side = width;
        u64 first_run = u64(blockIdx.x) * (TILE / side);
        u32 filled = least<u64>(TILE, (lanes.steps * runs_per_lane.size - first_run) * side);
        for (u32 slot = threadIdx.x; slot < filled; slot += BLOCK) {
            u64 lane = first_run + slot / side, position = runs_per_lane.split(lane) * side + slot % side;
            tile[slot] = Entry<Key>::padding();
            if (position >= length) continue;
            Key key = key_of<Key>(load<In>(input + lanes.at(lane).of[0] + i64(position) * step));
            tile[slot] = {descending ? Key(~key) : key, Key(position)};
        }
        for (u32 size = 2; size <= side; size *= 2) {
            for (u32 distance = size / 2; distance > 0; distance /= 2) {
                __syncthreads();
                for (u32 pair = threadIdx.x; pair < filled / 2; pair += BLOCK) {
                    // The first step of each size compares mirror images, so that every step sorts upwards.
                    u32 low = 2 * pair - (pair & (distance - 1)),
                        high = low ^ (2 * distance == size ? size - 1 : distance);
                    Entry<Key> a = tile[low], b = tile[high];
                    if (b < a) tile[low] = b, tile[high] = a;
                }
            }
        }
        __syncthreads();
        for (u32 slot = threadIdx.x; slot < filled; slot += BLOCK)
            if (slot % side < kept) runs[(first_run + slot / side) * kept + slot % side] = tile[slot];
    }
};

// Each thread finds where its few results begin in both runs, and merges from there.
template <class Key> struct MergeRuns {
    const Entry<Key>* runs;
    Entry<Key>* merged;
    u64 lanes, runs_per_lane, length, merged_length, items;
    Divisor threads_per_pair, pairs_per_lane;

    void run() const {
        u64 lane = thread_index(), first = threads_per_pair.split(lane) * items, pair = pairs_per_lane.split(lane);
        if (lane >= lanes) return;
        const Entry<Key>*left = runs + (lane * runs_per_lane + 2 * pair) * length, *right = left + length;
        auto from_left = [&](u64 i) { return i < length ? left[i] : Entry<Key>::padding(); };
        auto from_right = [&](u64 i) {
            return i < length && 2 * pair + 1 < runs_per_lane ? right[i] : Entry<Key>::padding();
        };
        u64 low = first > length ? first - length : 0, high = least(first, length);
        while (low < high) {
            u64 middle = (low + high) / 2;
            if (from_right(first - middle - 1) < from_left(middle))
                high = middle;
            else
                low = middle + 1;
        }
        u64 i = low, j = first - low;
        Entry<Key> a = from_left(i), b = from_right(j),
                   *out = merged + (lane * pairs_per_lane.size + pair) * merged_length;
        for (u64 place = first; place < least(first + items, merged_length); place++) {
            if (b < a)
                out[place] = b, b = from_right(++j);
            else
                out[place] = a, a = from_left(++i);
        }
    }
};

// What is taken from a sorted lane. A median of integers has no NaN to look for.
enum Wanted { LEADING, MIDDLE, MIDDLE_OR_NAN, MIDDLE_OF_NUMBERS };

template <int DEPTH, class Key> struct PickPositions {
    const Entry<Key>* sorted;
    char* out;
    u64 wanted, length;
    i64 step;
    Divisor picks_per_lane;
    Loops<DEPTH, 1> lanes;

    void run() const {
        u64 lane = thread_index(), pick = picks_per_lane.split(lane), place = pick;
        if (lane >= lanes.steps) return;
        const Entry<Key>* entries = sorted + lane * length;
        if (wanted != LEADING) {
            u64 numbers = wanted == MIDDLE ? length : 0;
            for (u64 high = length; numbers < high;) {
                u64 middle = (numbers + high) / 2;
                if (entries[middle].key == Key(-1))
                    high = middle;
                else
                    numbers = middle + 1;
            }
            place = numbers == 0 || (numbers < length && wanted == MIDDLE_OR_NAN) ? numbers : (numbers - 1) / 2;
        }
        store<i64>(out + lanes.at(lane).of[0] + i64(pick) * step, entries[place].position);
    }
};
