// The stand-in for cuSOLVER: eigenvalues and singular values. The phase of a vector is arbitrary, so every other one
// differs from LAPACK's.
#include "lapack.h"

// Tests set this to make Jacobi's method fail on the last matrix of each call.
extern "C" int emulator_jacobi_stalls;
int emulator_jacobi_stalls;

namespace {

enum Mode { NO_VECTORS, VECTORS };
constexpr int WIDEST_BATCHED = 32;

// The default settings of a Jacobi routine. Each has a type of its own.
struct Settings {
    bool is_for_svd;
};

template <class T> T conjugate(T x) {
    if constexpr (is_complex<T>)
        return std::conj(x);
    else
        return x;
}

template <class T> T phase(int index) {
    if constexpr (is_complex<T>)
        return index % 2 ? T(1) : T(0.6, 0.8);
    else
        return index % 2 ? 1 : -1;
}

template <class T> void turn_columns(T* a, int rows, int columns, int leading) {
    for (int column = 0; column < columns; column++)
        for (int row = 0; row < rows; row++) a[size_t(column) * leading + row] *= phase<T>(column);
}

template <class T> void require_finite(const T* a, int rows, int columns, int leading) {
    for (int column = 0; column < columns; column++)
        for (int row = 0; row < rows; row++) REQUIRE(std::isfinite(std::abs(a[size_t(column) * leading + row])));
}

template <class T> void destroy_matrix(T* a, int rows, int columns, int leading) {
    for (int column = 0; column < columns; column++) destroy(a + size_t(column) * leading, rows);
}

int syevd_length(int mode, int fill, int n) {
    REQUIRE((mode == NO_VECTORS || mode == VECTORS) && triangle_name(fill));
    return workspace_length("syevd", n, n, mode);
}

int syevj_length(int mode, int fill, int n, const Settings* settings, int count) {
    REQUIRE(!settings->is_for_svd && n <= WIDEST_BATCHED && count > 0 && count <= MAX_BATCH);
    return syevd_length(mode, fill, n) + count;
}

int gesvd_length(int m, int n) { return REQUIRE(m >= n), workspace_length("gesvd", m, n); }

int gesvdj_length(int mode, int m, int n, const Settings* settings, int count) {
    REQUIRE((mode == NO_VECTORS || mode == VECTORS) && settings->is_for_svd && std::max(m, n) <= WIDEST_BATCHED);
    REQUIRE(count > 0 && count <= MAX_BATCH);
    return workspace_length("gesvdj", m, n, mode + count);
}

// The matrices of a batch follow each other, each with its whole leading dimension.
template <class T> int syev(int mode, int fill, int n, T* A, int lda, double* W, Workspace<T> work, int* info_array,
                            int count, bool stalls) {
    T* all = matrix(A, n, n * count, lda);
    enqueue([=, values = array(W, size_t(n) * count), info = array(info_array, count)] {
        work.use();
        for (size_t i = 0; i < size_t(count); i++) {
            T* a = all + i * lda * n;
            for (int k = 0; k < n; k++)
                require_finite(a + size_t(k) * lda + (fill == LOWER ? k : 0), fill == LOWER ? n - k : k + 1, 1, lda);
            info[i] = LAPACK(syevd, heevd, "NV"[mode], triangle_name(fill), n, a, lda, values + i * n);
            mode == VECTORS ? turn_columns(a, n, n, lda) : destroy_matrix(a, n, n, lda);
        }
        if (stalls) info[count - 1] = n + 1, destroy(values + size_t(count - 1) * n, n);
    });
    return SUCCESS;
}

template <class T>
int decompose(char job, int m, int n, T* a, int lda, double* values, T* u, int ldu, T* vh, int ldvh) {
    int steps = std::min(m, n);
    std::vector<double> unconverged(steps + 1);
    require_finite(a, m, n, lda);
    int info = LAPACK(gesvd, gesvd, job, job, m, n, a, lda, values, u, ldu, vh, ldvh, unconverged.data());
    destroy_matrix(a, m, n, lda);
    if (job == 'N') return info;
    turn_columns(u, m, steps, ldu);
    for (int column = 0; column < n; column++)
        for (int row = 0; row < steps; row++) vh[size_t(column) * ldvh + row] *= conjugate(phase<T>(row));
    return info;
}

template <class T> int gesvd(char job, int m, int n, T* A, int lda, double* S, T* U, int ldu, T* VH, int ldvh,
                             Workspace<T> work, double* unconverged, int* info_address) {
    REQUIRE(job == 'A' || job == 'S' || job == 'N');
    T *a = matrix(A, m, n, lda), *u = matrix(U, m, job == 'A' ? m : job == 'S' ? n : 0, ldu);
    T* vh = matrix(VH, n, job == 'N' ? 0 : n, ldvh);
    Workspace spare(unconverged, unconverged ? std::max(n - 1, 0) : 0, 0);
    enqueue([=, values = array(S, n), info = array(info_address, 1)] {
        work.use(), spare.use(), *info = decompose(job, m, n, a, lda, values, u, ldu, vh, ldvh);
    });
    return SUCCESS;
}

// It gives V rather than its adjoint, and uses the room for both square factors even if they are not wanted.
template <class T> int gesvdj(int mode, int m, int n, T* A, int lda, double* S, T* U, int ldu, T* V, int ldv,
                              Workspace<T> work, int* info_array, int count) {
    size_t steps = std::min(m, n);
    T *a = matrix(A, m, n * count, lda), *all_u = matrix(U, m, m * count, ldu), *all_v = matrix(V, n, n * count, ldv);
    enqueue([=, values = array(S, steps * count), info = array(info_array, count), stalls = emulator_jacobi_stalls] {
        work.use();
        std::vector<T> vh(n * n);
        for (size_t i = 0; i < size_t(count); i++) {
            T *u = all_u + i * ldu * m, *v = all_v + i * ldv * n;
            info[i] = decompose('A', m, n, a + i * lda * n, lda, values + i * steps, u, ldu, vh.data(), n);
            for (int k = 0; k < n * n; k++) v[k % n * ldv + k / n] = conjugate(vh[k]);
            if (mode == NO_VECTORS) destroy_matrix(u, m, m, ldu), destroy_matrix(v, n, n, ldv);
        }
        if (stalls) info[count - 1] = steps + 1, destroy(values + (count - 1) * steps, steps);
    });
    return SUCCESS;
}

}  // namespace

// The eigensolvers' names begin with "sy" for real types, and "he" for complex ones.
#define DEFINE(X, YY, T) \
    int cusolverDn##X##YY##evd_bufferSize(Handle* handle, int mode, int fill, int n, const T*, int lda, const double*, \
                                          int* length) { \
        return REQUIRE(lda >= n), answer(handle, length, syevd_length(mode, fill, n)); \
    } \
    int cusolverDn##X##YY##evd(Handle* handle, int mode, int fill, int n, T* A, int lda, double* W, T* lent, \
                               int length, int* info) { \
        LOCKED; \
        handle->enter(); \
        return syev<T>(mode, fill, n, A, lda, W, {lent, length, syevd_length(mode, fill, n)}, info, 1, false); \
    } \
    int cusolverDn##X##YY##evjBatched_bufferSize(Handle* handle, int mode, int fill, int n, const T*, int lda, \
                                                 const double*, int* length, Settings* settings, int count) { \
        return REQUIRE(lda >= n), answer(handle, length, syevj_length(mode, fill, n, settings, count)); \
    } \
    int cusolverDn##X##YY##evjBatched(Handle* handle, int mode, int fill, int n, T* A, int lda, double* W, T* lent, \
                                      int length, int* info, Settings* settings, int count) { \
        LOCKED; \
        handle->enter(); \
        Workspace work(lent, length, syevj_length(mode, fill, n, settings, count)); \
        return syev(mode, fill, n, A, lda, W, work, info, count, emulator_jacobi_stalls); \
    } \
    int cusolverDn##X##gesvd_bufferSize(Handle* handle, int m, int n, int* length) { \
        return answer(handle, length, gesvd_length(m, n)); \
    } \
    int cusolverDn##X##gesvd(Handle* handle, signed char u_job, signed char v_job, int m, int n, T* A, int lda, \
                             double* S, T* U, int ldu, T* VH, int ldvh, T* lent, int length, double* unconverged, \
                             int* info) { \
        LOCKED; \
        handle->enter(), REQUIRE(u_job == v_job); \
        Workspace work(lent, length, gesvd_length(m, n)); \
        return gesvd(u_job, m, n, A, lda, S, U, ldu, VH, ldvh, work, unconverged, info); \
    } \
    int cusolverDn##X##gesvdjBatched_bufferSize(Handle* handle, int mode, int m, int n, const T*, int lda, \
                                                const double*, const T*, int ldu, const T*, int ldv, int* length, \
                                                Settings* settings, int count) { \
        REQUIRE(lda >= m && ldu >= m && ldv >= n); \
        return answer(handle, length, gesvdj_length(mode, m, n, settings, count)); \
    } \
    int cusolverDn##X##gesvdjBatched(Handle* handle, int mode, int m, int n, T* A, int lda, double* S, T* U, int ldu, \
                                     T* V, int ldv, T* lent, int length, int* info, Settings* settings, int count) { \
        LOCKED; \
        handle->enter(); \
        Workspace work(lent, length, gesvdj_length(mode, m, n, settings, count)); \
        return gesvdj(mode, m, n, A, lda, S, U, ldu, V, ldv, work, info, count); \
    }

extern "C" {
int cusolverDnCreateSyevjInfo(Settings** settings) { return *settings = new Settings{false}, SUCCESS; }

int cusolverDnCreateGesvdjInfo(Settings** settings) { return *settings = new Settings{true}, SUCCESS; }

int cusolverDnDestroySyevjInfo(Settings* settings) { return REQUIRE(!settings->is_for_svd), delete settings, SUCCESS; }

int cusolverDnDestroyGesvdjInfo(Settings* settings) { return REQUIRE(settings->is_for_svd), delete settings, SUCCESS; }

DEFINE(D, sy, double)
DEFINE(Z, he, c128)
}
