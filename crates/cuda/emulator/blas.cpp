// The stand-in for cuBLAS: triangular systems, and batched factorisations.
#include <cblas.h>

#include "lapack.h"

namespace {

template <class T> int trsm(int side, int fill, int operation, int is_unit, int m, int n, const T* alpha_address,
                            std::vector<T*> a, int lda, std::vector<T*> b, int ldb) {
    REQUIRE((side == LEFT || side == RIGHT) && operation >= OP_N && operation <= OP_C && unsigned(is_unit) <= 1);
    enqueue([=, alpha = on_host(alpha_address), is_lower = triangle_name(fill) == 'L'] {
        for (size_t i = 0; i < b.size(); i++)
            pick<T>(scipy_cblas_strsm, scipy_cblas_dtrsm, scipy_cblas_ctrsm, scipy_cblas_ztrsm)(
                CblasColMajor, side == LEFT ? CblasLeft : CblasRight, is_lower ? CblasLower : CblasUpper,
                CBLAS_TRANSPOSE(CblasNoTrans + operation), is_unit ? CblasUnit : CblasNonUnit, m, n, as_factor(alpha),
                a[i], lda, b[i], ldb);
    });
    return SUCCESS;
}

template <class T> int getrf_batched(int n, T** A, int lda, int* pivot_array, int* info_array, int count) {
    int *pivots = array(pivot_array, size_t(n) * count), *info = array(info_array, count);
    enqueue([=, a = listed(A, count, n, n, lda)] {
        for (int i = 0; i < count; i++) info[i] = LAPACK(getrf, getrf, n, n, a[i], lda, pivots + size_t(i) * n);
    });
    return SUCCESS;
}

template <class T> int geqrf_batched(int m, int n, T** A, int lda, T** tau_array, int* info, int count) {
    int steps = std::min(m, n);
    enqueue([=, a = listed(A, count, m, n, lda), taus = listed(tau_array, count, 1, steps, 1)] {
        for (int i = 0; i < count; i++) LAPACK(geqrf, geqrf, m, n, a[i], lda, taus[i]);
    });
    return on_host(info) = 0, SUCCESS;
}

}  // namespace

#define DEFINE(X, T) \
    int cublas##X##trsm_v2(Handle* handle, int side, int fill, int operation, int is_unit, int m, int n, \
                           const T* alpha, const T* A, int lda, T* B, int ldb) { \
        LOCKED; \
        handle->enter(); \
        int order = side == LEFT ? m : n; \
        return trsm<T>(side, fill, operation, is_unit, m, n, alpha, {matrix(A, order, order, lda)}, lda, \
                       {matrix(B, m, n, ldb)}, ldb); \
    } \
    int cublas##X##trsmBatched(Handle* handle, int side, int fill, int operation, int is_unit, int m, int n, \
                               const T* alpha, const T* const* A, int lda, T* const* B, int ldb, int count) { \
        LOCKED; \
        handle->enter(); \
        int order = side == LEFT ? m : n; \
        return trsm<T>(side, fill, operation, is_unit, m, n, alpha, listed(A, count, order, order, lda), lda, \
                       listed(B, count, m, n, ldb), ldb); \
    } \
    int cublas##X##getrfBatched(Handle* handle, int n, T** A, int lda, int* pivots, int* info, int count) { \
        LOCKED; \
        return handle->enter(), getrf_batched(n, A, lda, pivots, info, count); \
    } \
    int cublas##X##geqrfBatched(Handle* handle, int m, int n, T** A, int lda, T** taus, int* info, int count) { \
        LOCKED; \
        return handle->enter(), geqrf_batched(m, n, A, lda, taus, info, count); \
    }

extern "C" {
FOR_EACH_PRECISION(DEFINE)
}
