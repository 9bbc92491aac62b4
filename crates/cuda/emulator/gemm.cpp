// The stand-in for cuBLAS: its handles and products. Its other routines are in blas.cpp.
#include <cblas.h>

#include "libraries.h"

namespace {

enum DataType { R_32F = 0, R_64F = 1, R_16F = 2, C_32F = 4, C_64F = 5, R_16BF = 14 };
enum ComputeType { COMPUTE_32F = 68, COMPUTE_64F = 70 };
constexpr int DISALLOW_REDUCED_PRECISION_REDUCTION = 16, GEMM_DEFAULT = -1;

struct BlasHandle : Handle {
    int math_mode = 0;
};

struct BFloat16 {
    uint16_t bits;

    BFloat16(float x) {
        uint32_t wide = __builtin_bit_cast(uint32_t, x);
        bits = x != x ? 0x7fff : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
    }

    operator float() const { return __builtin_bit_cast(float, uint32_t(bits) << 16); }
};

struct Operand {
    const void* address;
    int operation, rows, columns, leading;
    long long stride;

    // The operand whose `operation` has this shape.
    static Operand of(const void* address, int operation, int rows, int columns, int leading, long long stride) {
        REQUIRE(operation >= OP_N && operation <= OP_C && stride >= 0);
        if (operation != OP_N) std::swap(rows, columns);
        return {address, operation, rows, columns, leading, stride};
    }

    template <class T> T* at(int index) const {
        return matrix((const T*)address + index * stride, rows, columns, leading);
    }

    template <class Wide, class T> std::vector<Wide> packed(const T* values) const {
        std::vector<Wide> copy(size_t(rows) * columns);
        for (size_t i = 0; i < copy.size(); i++) copy[i] = Wide(values[i / rows * leading + i % rows]);
        return copy;
    }
};

template <class T, class Wide, class Routine> void multiply(Routine routine, int k, const void* alpha_address,
                                                            Operand a, Operand b, const void* beta_address, Operand c,
                                                            int count) {
    Wide alpha = on_host((const Wide*)alpha_address), beta = on_host((const Wide*)beta_address);
    struct Item {
        T *a, *b, *c;
    };
    std::vector<Item> items;
    for (int i = 0; i < count; i++) items.push_back({a.at<T>(i), b.at<T>(i), c.at<T>(i)});
    enqueue([=] {
        auto operation = [](Operand x) { return CBLAS_TRANSPOSE(CblasNoTrans + x.operation); };
        for (Item item : items) {
            auto left = a.packed<Wide>(item.a), right = b.packed<Wide>(item.b), out = c.packed<Wide>(item.c);
            if (beta == Wide(0)) std::fill(out.begin(), out.end(), Wide(0));
            routine(CblasColMajor, operation(a), operation(b), c.rows, c.columns, k, as_factor(alpha), left.data(),
                    std::max(a.rows, 1), right.data(), std::max(b.rows, 1), as_factor(beta), out.data(),
                    std::max(c.rows, 1));
            for (size_t i = 0; i < out.size(); i++) item.c[i / c.rows * c.leading + i % c.rows] = T(out[i]);
        }
    });
}

}  // namespace

extern "C" {

int cublasCreate_v2(BlasHandle** handle) { return *handle = new BlasHandle, SUCCESS; }

int cublasSetMathMode(BlasHandle* handle, int mode) { return handle->math_mode = mode, SUCCESS; }

int cublasGemmStridedBatchedEx(BlasHandle* handle, int transa, int transb, int m, int n, int k, const void* alpha,
                               const void* A, int a_type, int lda, long long a_stride, const void* B, int b_type,
                               int ldb, long long b_stride, const void* beta, void* C, int c_type, int ldc,
                               long long c_stride, int count, int compute, int algorithm) {
    LOCKED;
    handle->enter();
    // Other modes allow TF32, or sums in half precision, which this does not imitate.
    REQUIRE(handle->math_mode == DISALLOW_REDUCED_PRECISION_REDUCTION && algorithm == GEMM_DEFAULT);
    REQUIRE(a_type == c_type && b_type == c_type && count >= 0 && count <= MAX_BATCH);
    REQUIRE(compute == (c_type == R_64F || c_type == C_64F ? COMPUTE_64F : COMPUTE_32F));
    REQUIRE(count <= 1 || c_stride >= (long long)m * n);
    Operand a = Operand::of(A, transa, m, k, lda, a_stride), b = Operand::of(B, transb, k, n, ldb, b_stride);
    Operand c = Operand::of(C, OP_N, m, n, ldc, c_stride);
    switch (c_type) {
        case R_16F:
            return multiply<_Float16, float>(scipy_cblas_sgemm, k, alpha, a, b, beta, c, count), SUCCESS;
        case R_16BF:
            return multiply<BFloat16, float>(scipy_cblas_sgemm, k, alpha, a, b, beta, c, count), SUCCESS;
        case R_32F:
            return multiply<float, float>(scipy_cblas_sgemm, k, alpha, a, b, beta, c, count), SUCCESS;
        case R_64F:
            return multiply<double, double>(scipy_cblas_dgemm, k, alpha, a, b, beta, c, count), SUCCESS;
        case C_32F:
            return multiply<c64, c64>(scipy_cblas_cgemm, k, alpha, a, b, beta, c, count), SUCCESS;
        case C_64F:
            return multiply<c128, c128>(scipy_cblas_zgemm, k, alpha, a, b, beta, c, count), SUCCESS;
        default:
            fault("data type %d is not emulated", c_type);
    }
}

int cublasGemmEx(BlasHandle* handle, int transa, int transb, int m, int n, int k, const void* alpha, const void* A,
                 int a_type, int lda, const void* B, int b_type, int ldb, const void* beta, void* C, int c_type,
                 int ldc, int compute, int algorithm) {
    return cublasGemmStridedBatchedEx(handle, transa, transb, m, n, k, alpha, A, a_type, lda, 0, B, b_type, ldb, 0,
                                      beta, C, c_type, ldc, 0, 1, compute, algorithm);
}
}
