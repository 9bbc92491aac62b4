// The stand-in for cuSOLVER: its handles, and the LU, Cholesky and QR factorisations.
#include "lapack.h"

namespace {

int getrf_length(int m, int n) { return workspace_length("getrf", m, n); }
int potrf_length(int n) { return workspace_length("potrf", n, n); }
int geqrf_length(int m, int n) { return workspace_length("geqrf", m, n); }

int orgqr_length(int m, int n, int k) {
    REQUIRE(m >= n && n >= k);
    return workspace_length("orgqr", m, n, k);
}

template <class T> int ormqr_length(int side, int operation, int m, int n, int k) {
    REQUIRE(side == LEFT && k <= m && (operation == OP_N || operation == (is_complex<T> ? OP_C : OP_T)));
    return workspace_length("ormqr", m, n, k);
}

template <class T> int getrf(int m, int n, T* A, int lda, T* lent, int* pivot_array, int* info_address) {
    Workspace work(lent, getrf_length(m, n), getrf_length(m, n));
    int *pivots = array(pivot_array, std::min(m, n)), *info = array(info_address, 1);
    enqueue([=, a = matrix(A, m, n, lda)] { work.use(), *info = LAPACK(getrf, getrf, m, n, a, lda, pivots); });
    return SUCCESS;
}

// The other triangle serves as workspace. NaN goes unreported, since nothing promises otherwise.
template <class T> void potrf(int fill, int n, std::vector<T*> a, int lda, int* info_array) {
    enqueue([=, name = triangle_name(fill), info = array(info_array, a.size())] {
        for (size_t i = 0; i < a.size(); i++) {
            info[i] = LAPACK(potrf, potrf, name, n, a[i], lda);
            if (info[i] && std::isnan(std::real(a[i][size_t(info[i] - 1) * (lda + 1)]))) info[i] = 0;
            for (int column = 0; column < n; column++) {
                T* start = a[i] + size_t(column) * lda;
                fill == LOWER ? destroy(start, column) : destroy(start + column + 1, n - column - 1);
            }
        }
    });
}

template <class T> int geqrf(int m, int n, T* A, int lda, T* tau_array, T* lent, int length, int* info_address) {
    Workspace work(lent, length, geqrf_length(m, n));
    T *a = matrix(A, m, n, lda), *taus = array(tau_array, std::min(m, n));
    enqueue([=, info = array(info_address, 1)] { work.use(), *info = LAPACK(geqrf, geqrf, m, n, a, lda, taus); });
    return SUCCESS;
}

template <class T>
int orgqr(int m, int n, int k, T* A, int lda, const T* tau_array, T* lent, int length, int* info_address) {
    Workspace work(lent, length, orgqr_length(m, n, k));
    T *a = matrix(A, m, n, lda), *taus = array(tau_array, k);
    enqueue([=, info = array(info_address, 1)] { work.use(), *info = LAPACK(orgqr, ungqr, m, n, k, a, lda, taus); });
    return SUCCESS;
}

template <class T> int ormqr(int side, int operation, int m, int n, int k, const T* A, int lda, const T* tau_array,
                             T* C, int ldc, T* lent, int length, int* info_address) {
    Workspace work(lent, length, ormqr_length<T>(side, operation, m, n, k));
    T *a = matrix(A, m, k, lda), *taus = array(tau_array, k), *c = matrix(C, m, n, ldc);
    enqueue([=, info = array(info_address, 1)] {
        work.use(), *info = LAPACK(ormqr, unmqr, 'L', "NTC"[operation], m, n, k, a, lda, taus, c, ldc);
    });
    return SUCCESS;
}

}  // namespace

#define DEFINE(X, T) \
    int cusolverDn##X##getrf_bufferSize(Handle* handle, int m, int n, T*, int lda, int* length) { \
        return REQUIRE(lda >= m), answer(handle, length, getrf_length(m, n)); \
    } \
    int cusolverDn##X##getrf(Handle* handle, int m, int n, T* A, int lda, T* work, int* pivots, int* info) { \
        LOCKED; \
        return handle->enter(), getrf(m, n, A, lda, work, pivots, info); \
    } \
    int cusolverDn##X##potrf_bufferSize(Handle* handle, int fill, int n, T*, int lda, int* length) { \
        return REQUIRE(triangle_name(fill) && lda >= n), answer(handle, length, potrf_length(n)); \
    } \
    int cusolverDn##X##potrf(Handle* handle, int fill, int n, T* A, int lda, T* lent, int length, int* info) { \
        LOCKED; \
        handle->enter(); \
        enqueue([work = Workspace(lent, length, potrf_length(n))] { work.use(); }); \
        return potrf<T>(fill, n, {matrix(A, n, n, lda)}, lda, info), SUCCESS; \
    } \
    int cusolverDn##X##potrfBatched(Handle* handle, int fill, int n, T** A, int lda, int* info, int count) { \
        LOCKED; \
        return handle->enter(), potrf(fill, n, listed(A, count, n, n, lda), lda, info), SUCCESS; \
    } \
    int cusolverDn##X##geqrf_bufferSize(Handle* handle, int m, int n, T*, int lda, int* length) { \
        return REQUIRE(lda >= m), answer(handle, length, geqrf_length(m, n)); \
    } \
    int cusolverDn##X##geqrf(Handle* handle, int m, int n, T* A, int lda, T* taus, T* work, int length, int* info) { \
        LOCKED; \
        return handle->enter(), geqrf(m, n, A, lda, taus, work, length, info); \
    }

// Their names begin with "or" for real types, and "un" for complex ones.
#define DEFINE_REFLECTIONS(XYY, T) \
    int cusolverDn##XYY##gqr_bufferSize(Handle* handle, int m, int n, int k, const T*, int lda, const T*, \
                                        int* length) { \
        return REQUIRE(lda >= m), answer(handle, length, orgqr_length(m, n, k)); \
    } \
    int cusolverDn##XYY##gqr(Handle* handle, int m, int n, int k, T* A, int lda, const T* taus, T* work, int length, \
                             int* info) { \
        LOCKED; \
        return handle->enter(), orgqr(m, n, k, A, lda, taus, work, length, info); \
    } \
    int cusolverDn##XYY##mqr_bufferSize(Handle* handle, int side, int operation, int m, int n, int k, const T*, \
                                        int lda, const T*, const T*, int ldc, int* length) { \
        return REQUIRE(lda >= m && ldc >= m), answer(handle, length, ormqr_length<T>(side, operation, m, n, k)); \
    } \
    int cusolverDn##XYY##mqr(Handle* handle, int side, int operation, int m, int n, int k, const T* A, int lda, \
                             const T* taus, T* C, int ldc, T* work, int length, int* info) { \
        LOCKED; \
        return handle->enter(), ormqr(side, operation, m, n, k, A, lda, taus, C, ldc, work, length, info); \
    }

extern "C" {
int cusolverDnSetStream(Handle* handle, void* stream) { return handle->stream = stream, SUCCESS; }

int cusolverDnCreate(Handle** handle) { return *handle = new Handle, SUCCESS; }

FOR_EACH_PRECISION(DEFINE)
DEFINE_REFLECTIONS(Sor, float)
DEFINE_REFLECTIONS(Dor, double)
DEFINE_REFLECTIONS(Cun, c64)
DEFINE_REFLECTIONS(Zun, c128)
}
