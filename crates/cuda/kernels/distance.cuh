// Distances between all pairs of points. A block takes a square of pairs, whose coordinates pass through shared memory.
#include "loops.cuh"
#include "math.cuh"

enum Order { ZERO, ONE, TWO, INFINITE, OTHER };

template <int ORDER, class T> struct Distances {
    static constexpr u32 SIDE = 16;

    T* out;
    const T *rows, *columns;
    u64 height, width, features;
    double p;
    Divisor tiles_across, tiles_down;

    template <class U> static U merge(U a, U b) { return ORDER == INFINITE ? greater(a, b) : a + b; }

    T term(T size) const {
        if (ORDER == ZERO) return size > 0 ? 1 : size;
        return ORDER == TWO ? size * size : ORDER == OTHER ? T(pow(double(size), p)) : size;
    }

    // For when powers may have overflowed or underflowed: the differences are first divided by the greatest.
    double scaled_distance(const T* x, const T* y) const {
        double greatest = 0, total = 0;
        for (u64 i = 0; i < features; i++) greatest = greater<double>(greatest, fabs(x[i] - y[i]));
        if (greatest == 0 || !is_finite(greatest)) return greatest;
        for (u64 i = 0; i < features; i++) total += pow(fabs(x[i] - y[i]) / greatest, p);
        return pow(total, 1 / p) * greatest;
    }

    void run() const {
        __shared__ T x[SIDE][SIDE + 1], y[SIDE][SIDE + 1];
        u64 matrix = blockIdx.x, left = tiles_across.split(matrix) * SIDE, top = tiles_down.split(matrix) * SIDE;
        const T *xs = rows + (matrix * height + top) * features, *ys = columns + (matrix * width + left) * features;
        u32 row = threadIdx.x / SIDE, column = threadIdx.x % SIDE;
        double total = 0;
        for (u64 feature = column; feature - column < features; feature += SIDE) {
            x[row][column] = top + row < height && feature < features ? xs[row * features + feature] : 0;
            y[row][column] = left + row < width && feature < features ? ys[row * features + feature] : 0;
            __syncthreads();
            T part = 0;
#pragma unroll
            for (u32 i = 0; i < SIDE; i++) part = merge(part, term(fabs(x[row][i] - y[column][i])));
            total = merge<double>(total, part);
            __syncthreads();
        }
        if (top + row >= height || left + column >= width) return;
        if constexpr (ORDER == TWO || ORDER == OTHER) {
            bool is_doubtful = total < (is_same<T, float> ? 0x1p-80 : 0x1p-918) || is_infinite(total);
            total = is_doubtful    ? scaled_distance(xs + row * features, ys + column * features)
                    : ORDER == TWO ? sqrt(total)
                                   : pow(total, 1 / p);
        }
        out[(matrix * height + top + row) * width + left + column] = total;
    }
};
