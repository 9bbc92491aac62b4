// What the stand-ins for cuBLAS, cuSOLVER and cuFFT share. They compute with OpenBLAS, and fault where NVIDIA's
// documentation says that a call is invalid or its result undefined.
#pragma once

#include <algorithm>
#include <complex>
#include <tuple>
#include <type_traits>
#include <vector>

#include "emulator.h"

using c64 = std::complex<float>;
using c128 = std::complex<double>;

template <class T> using Real = decltype(std::abs(T()));
template <class T> constexpr bool is_complex = !std::is_same_v<T, Real<T>>;

enum Operation { OP_N, OP_T, OP_C };
enum Fill { LOWER, UPPER };
enum Side { LEFT, RIGHT };

// Batched routines have failed on more matrices than a grid has rows.
constexpr int MAX_BATCH = 65535;

// That of the routine that is being called.
inline thread_local void* library_stream;

inline void enqueue(std::function<void()> work) { enqueue(std::move(work), library_stream); }

// A handle belongs to the device that was current when it was made.
struct Handle {
    int device = current_device();
    void* stream = nullptr;

    // Every routine that queues work begins with this.
    void enter() const {
        REQUIRE(device == current_device());
        emulator_counts.library_calls++, library_stream = stream;
    }
};

struct BFloat16 {
    uint16_t bits;

    BFloat16(float x) {
        uint32_t wide = __builtin_bit_cast(uint32_t, x);
        bits = x != x ? 0x7fff : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
    }

    operator float() const { return __builtin_bit_cast(float, uint32_t(bits) << 16); }
};

// With the 10 bits of fraction that TF32 has.
inline float to_tf32(float x) {
    return x != x ? x : __builtin_bit_cast(float, (__builtin_bit_cast(uint32_t, x) + 0x1000) & 0xffffe000);
}

template <class T> T* array(const T* address, size_t count) {
    REQUIRE(uintptr_t(address) % sizeof(T) == 0);
    return on_device(address, count);
}

// A column-major matrix, of which no more than the last column's rows need exist.
template <class T> T* matrix(const T* address, int rows, int columns, int leading) {
    REQUIRE(rows >= 0 && columns >= 0 && leading >= std::max(rows, 1));
    return array(address, rows && columns ? size_t(leading) * (columns - 1) + rows : 0);
}

template <class T> void destroy(T* start, size_t count) { poison((char*)start, count * sizeof(T)); }

// The value behind a pointer that must be the host's.
template <class T> T& on_host(T* address) {
    REQUIRE(address && uintptr_t(address) >> 48 == 0 && uintptr_t(address) % alignof(T) == 0);
    return *address;
}

// The matrices that an array in device memory lists. Queued work fills the array, so that has to run first.
template <class T> std::vector<T*> listed(const T* const* addresses, int count, int rows, int columns, int leading) {
    REQUIRE(count >= 0 && count <= MAX_BATCH);
    finish(library_stream);
    const T* const* stored = array(addresses, count);
    std::vector<T*> matrices;
    for (int i = 0; i < count; i++) matrices.push_back(matrix((const T*)tagged(stored[i]), rows, columns, leading));
    return matrices;
}

// Of four routines in the order s, d, c, z, the one for T.
template <class T, class... Routines> auto pick(Routines... routines) {
    return std::get<2 * is_complex<T> + (sizeof(Real<T>) == 8)>(std::tuple(routines...));
}

// A factor as CBLAS takes it.
template <class T> auto as_factor(const T& x) {
    if constexpr (is_complex<T>)
        return &x;
    else
        return x;
}

// Defines a routine's entry points, given a macro that takes NVIDIA's letter and the type.
#define FOR_EACH_PRECISION(DEFINE) DEFINE(S, float) DEFINE(D, double) DEFINE(C, c64) DEFINE(Z, c128)
