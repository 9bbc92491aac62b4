// The instructions in which a whole warp takes part, as the PTX manual lays out their operands.
#include <cstring>

#include "emulator.h"

namespace {

enum Format { HALVES, BRAINS, SINGLES };

struct Product {
    float* sums;
    const unsigned* a;
    unsigned b[2];
    int format;
};

// Element `at` of a word. Of a `float`, the unit reads only the upper 19 bits.
float element(int format, unsigned word, int at) {
    if (format == SINGLES) return __builtin_bit_cast(float, word & 0xffffe000);
    uint16_t bits = word >> 16 * at;
    return format == HALVES ? __builtin_bit_cast(_Float16, bits) : __builtin_bit_cast(float, unsigned(bits) << 16);
}

// `mma.m16n8k16`, or `m16n8k8` for singles. Products are exact, and the sum is rounded towards zero.
void multiply(void* const* offers) {
    auto lane = [&](int at) -> Product& { return *(Product*)offers[at]; };
    int format = lane(0).format, per_word = format == SINGLES ? 1 : 2;
    float a[16][16], b[8][16];
    for (int thread = 0; thread < 32; thread++)
        for (int at = 0; at < per_word; at++) {
            auto k = [&](int upper) { return (thread % 4 + 4 * upper) * per_word + at; };
            for (int i = 0; i < 4; i++) a[thread / 4 + i % 2 * 8][k(i / 2)] = element(format, lane(thread).a[i], at);
            for (int i = 0; i < 2; i++) b[thread / 4][k(i)] = element(format, lane(thread).b[i], at);
        }
    for (int thread = 0; thread < 32; thread++)
        for (int i = 0; i < 4; i++) {
            double sum = lane(thread).sums[i];
            for (int k = 0; k < 8 * per_word; k++)
                sum += double(a[thread / 4 + i / 2 * 8][k]) * b[thread % 4 * 2 + i % 2][k];
            lane(thread).sums[i] = __builtin_bit_cast(double, __builtin_bit_cast(uint64_t, sum) >> 29 << 29);
        }
}

struct Load {
    unsigned* words;
    const uint16_t* row;
    bool is_turned;
};

// `ldmatrix.x4`: each eight lanes give the rows of one square.
void load(void* const* offers) {
    auto lane = [&](int at) -> Load& { return *(Load*)offers[at]; };
    for (int thread = 0; thread < 32; thread++)
        for (int square = 0; square < 4; square++) {
            auto at = [&](int i) {
                int row = thread / 4, column = thread % 4 * 2 + i;
                return unsigned(lane(0).is_turned ? lane(8 * square + column).row[row]
                                                  : lane(8 * square + row).row[column]);
            };
            lane(thread).words[square] = at(0) | at(1) << 16;
        }
}

struct Shuffle {
    unsigned offered, source, received;
};

void shuffle(void* const* offers) {
    for (int thread = 0; thread < 32; thread++) {
        Shuffle& own = *(Shuffle*)offers[thread];
        own.received = ((Shuffle*)offers[own.source % 32])->offered;
    }
}

}  // namespace

extern "C" {

unsigned emulator_exchange(unsigned value, unsigned lane) {
    Shuffle own = {value, lane};
    return meet_warp(shuffle, &own), own.received;
}

void emulator_multiply(int format, float* sums, const unsigned* a, unsigned b0, unsigned b1) {
    Product own = {sums, a, {b0, b1}, format};
    meet_warp(multiply, &own);
}

void emulator_load_squares(unsigned* words, const void* row, bool is_turned) {
    REQUIRE(uintptr_t(row) % 16 == 0 && is_shared(row));
    Load own = {words, (const uint16_t*)row, is_turned};
    meet_warp(load, &own);
}
}
