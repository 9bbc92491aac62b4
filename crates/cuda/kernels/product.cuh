// Products of integer matrices, which cuBLAS lacks. They wrap, so unsigned types serve the signed ones too.
#include "loops.cuh"

// A block takes a square of the output, and each thread EACH by EACH of its elements.
template <int DEPTH, class T> struct IntegerProduct {
    static constexpr u32 ACROSS = 16, EACH = 4, SIDE = ACROSS * EACH;
    using Sum = If<sizeof(T) == 8, u64, u32>;

    struct Matrix {
        char* start;
        i64 row_step, column_step;

        T& at(i64 offset, u64 row, u64 column) const {
            return *pointer<T>(start + offset + i64(row) * row_step + i64(column) * column_step);
        }
    } out, a, b;
    u64 rows, columns, inner, alpha, accumulate;
    Divisor tiles_across, tiles_down;
    Loops<DEPTH, 3> matrices;

    void run() const {
        __shared__ Sum of_a[SIDE][ACROSS + 1], of_b[ACROSS][SIDE];
        u64 matrix = blockIdx.x, left = tiles_across.split(matrix) * SIDE, top = tiles_down.split(matrix) * SIDE;
        auto offsets = matrices.at(matrix);
        u32 y = threadIdx.x / ACROSS, x = threadIdx.x % ACROSS;
        Sum sums[EACH][EACH] = {};
        for (u64 first = 0; first < inner; first += ACROSS) {
            for (u32 i = 0; i < SIDE; i += ACROSS) {
                u64 row = top + i + y, column = left + i + x;
                of_a[i + y][x] = row < rows && first + x < inner ? a.at(offsets.of[1], row, first + x) : 0;
                of_b[y][i + x] = column < columns && first + y < inner ? b.at(offsets.of[2], first + y, column) : 0;
            }
            __syncthreads();
            for (u32 k = 0; k < least<u64>(ACROSS, inner - first); k++)
#pragma unroll
                for (u32 i = 0; i < EACH; i++)
#pragma unroll
                    for (u32 j = 0; j < EACH; j++) sums[i][j] += of_a[i * ACROSS + y][k] * of_b[k][j * ACROSS + x];
            __syncthreads();
        }
#pragma unroll
        for (u32 i = 0; i < EACH; i++)
#pragma unroll
            for (u32 j = 0; j < EACH; j++) {
                u64 row = top + i * ACROSS + y, column = left + j * ACROSS + x;
                if (row >= rows || column >= columns) continue;
                T& result = out.at(offsets.of[0], row, column);
                result = T(Sum(alpha) * sums[i][j] + (accumulate ? result : 0));
            }
    }
};
