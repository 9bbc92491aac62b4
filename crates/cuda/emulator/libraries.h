// What the stand-ins for cuBLAS, cuSOLVER and cuFFT share. They compute with OpenBLAS, and fault where NVIDIA's
// documentation says that a call is invalid or its result undefined.
#pragma once

#include <algorithm>
#include <complex>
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

// A handle belongs to the device that was current when it was made.
struct Handle {
    int device = current_device();

    // Every routine that queues work begins with this.
    void enter() const {
        REQUIRE(device == current_device());
        emulator_counts.library_calls++;
    }
};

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
