// Normalising the rows of a matrix that is computed in `float`, whose sums have room in `double`.
#include "folds.cuh"
#include "lane.cuh"
#include "teams.cuh"

template <class Stored, int WIDTH> struct Matrix {
    const char* start;
    i64 pitch, step;

    Lane<Stored, WIDTH> row(i64 at) const { return {start + at * pitch, step * WIDTH}; }
    float element(i64 row, i64 column) const { return load<Stored>(start + row * pitch + column * step); }
};

struct Statistics {
    double mean, invstd;
};

// Gives standard scores. The mean comes in two parts, since it may dwarf the spread. Halving keeps a gap in range.
struct Scorer {
    float half_mean, rest, twice_invstd;

    Scorer(Statistics own) : half_mean(own.mean / 2), rest(own.mean / 2 - half_mean), twice_invstd(own.invstd * 2) {}
    float operator()(float x) const { return (x * 0.5f - half_mean - rest) * twice_invstd; }
};

// A parameter is null, or one contiguous row.
template <class Stored, int WIDTH> Packet<float, WIDTH> parameter(const Stored* row, u64 at, float otherwise) {
    if (row) return Lane<Stored, WIDTH>{(const char*)row, WIDTH * sizeof(Stored)}.read(at);
    Packet<float, WIDTH> values;
#pragma unroll
    for (float& value : values.at) value = otherwise;
    return values;
}

// A team takes one row.
template <int WIDTH, class Stored, class Parameter> struct RowNorm {
    Matrix<Stored, WIDTH> values, out;
    const Parameter *weight, *bias;
    Statistics* statistics;
    Teams teams;
    u64 rows, length, is_centred;
    double eps;

    void run() const {
        u64 row = teams.team(), end = row < rows ? length / WIDTH : 0;
        // About one of its own values, a row's squares exceed its scatter at most `length` times.
        double origin = is_centred && end ? values.element(row, 0) : 0;
        c128 sums = {};
#pragma unroll 2
        for (u64 i = teams.member(); i < end; i += teams.size) {
            auto x = values.row(row).read(i);
#pragma unroll
            for (float value : x.at) sums.re += value - origin, sums.im = fma(value - origin, value - origin, sums.im);
        }
        sums = teams.fold<Sum<c128>>(sums);
        double shift = is_centred ? sums.re / length : 0;
        Statistics own = {origin + shift, 1 / sqrt(greater(sums.im / length - shift * shift, 0.0) + eps)};
        if (end && teams.member() == 0) statistics[row] = own;
        Scorer score(own);
#pragma unroll 2
        for (u64 i = teams.member(); i < end; i += teams.size) {
            auto x = values.row(row).read(i);
            auto w = parameter<Parameter, WIDTH>(weight, i, 1), b = parameter<Parameter, WIDTH>(bias, i, -0.0f);
            out.row(row).write(i, [&](int at) { return fma(score(x.at[at]), w.at[at], b.at[at]); });
        }
    }
};

// In the first blocks a team takes one row. In any others a thread sums a column of one band, for the parameters.
template <int WIDTH, class Stored, class Parameter> struct RowNormBackward {
    Matrix<Stored, WIDTH> values, grad, out;
    const Parameter* weight;
    const Statistics* statistics;
    float *of_weight, *of_bias;
    Teams teams;
    u64 rows, length, is_centred, row_blocks, band;

    void sum_column(u64 place) const {
        u64 first = place / length * band, column = place % length;
        if (first >= rows) return;
        float scaled = 0, plain = 0;
#pragma unroll 8
        for (u64 row = first; row < least(first + band, rows); row++) {
            float g = grad.element(row, column);
            scaled = fma(g, Scorer(statistics[row])(values.element(row, column)), scaled), plain += g;
        }
        of_weight[place] = scaled, of_bias[place] = plain;
    }

    void run() const {
        if (blockIdx.x >= row_blocks) return sum_column(thread_index() - row_blocks * BLOCK);
        u64 row = teams.team(), end = row < rows ? length / WIDTH : 0;
        Scorer score(end ? statistics[row] : Statistics{});
        c128 sums = {};
#pragma unroll 2
        for (u64 i = teams.member(); i < end; i += teams.size) {
            auto x = values.row(row).read(i), g = grad.row(row).read(i), w = parameter<Parameter, WIDTH>(weight, i, 1);
            float plain = 0, scaled = 0;
#pragma unroll
            for (int at = 0; at < WIDTH; at++)
                plain += g.at[at] * w.at[at], scaled = fma(g.at[at] * w.at[at], score(x.at[at]), scaled);
            sums.re += plain, sums.im += scaled;
        }
        sums = teams.fold<Sum<c128>>(sums);
        float shift = is_centred ? sums.re / length : 0, slope = sums.im / length, invstd = score.twice_invstd / 2;
#pragma unroll 2
        for (u64 i = teams.member(); i < end; i += teams.size) {
            auto x = values.row(row).read(i), g = grad.row(row).read(i), w = parameter<Parameter, WIDTH>(weight, i, 1);
            out.row(row).write(
                i, [&](int at) { return fma(score(x.at[at]), -slope, g.at[at] * w.at[at] - shift) * invstd; });
        }
    }
};
