// LAPACK's routines by element type, for the stand-ins that factor.
#pragma once

#include <string>

#include "libraries.h"

#define lapack_complex_float c64
#define lapack_complex_double c128
#include <lapacke.h>

// Calls the routine for T. The first name is that of the real ones, and the second that of the complex.
#define LAPACK(real, complex, ...) \
    (scipy_LAPACKE_set_nancheck(0), \
     valid(pick<T>(scipy_LAPACKE_s##real, scipy_LAPACKE_d##real, scipy_LAPACKE_c##complex, scipy_LAPACKE_z##complex)( \
         LAPACK_COL_MAJOR, __VA_ARGS__)))

inline int valid(int info) { return REQUIRE(info >= 0), info; }

inline char triangle_name(int fill) { return REQUIRE(fill == LOWER || fill == UPPER), fill == LOWER ? 'L' : 'U'; }

// Memory that a cuSOLVER routine is lent. It must have the length that the routine's query gave, and is destroyed.
template <class T> struct Workspace {
    T* start;
    int length;

    Workspace(T* address, int given, int needed) : start(array(address, given)), length(given) {
        REQUIRE(given >= needed);
    }

    void use() const { destroy(start, length); }
};

// NVIDIA does not say how long a workspace is. This depends on all that the query is told, and differs among routines.
inline int workspace_length(const char* routine, int rows, int columns, int others = 0) {
    REQUIRE(rows >= 0 && columns >= 0 && others >= 0);
    return std::hash<std::string>()(routine) % 64 + 3 * rows + 2 * columns + others;
}

inline int answer(Handle* handle, int* length, int value) {
    REQUIRE(handle->device == current_device());
    return on_host(length) = value, SUCCESS;
}
