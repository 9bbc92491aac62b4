// The stand-ins for cuBLAS and cuBLASLt: their handles and products. Its other routines are in blas.cpp.
#include <cblas.h>

#include "libraries.h"

namespace {

enum DataType { R_32F = 0, R_64F = 1, R_16F = 2, C_32F = 4, C_64F = 5, R_16BF = 14 };
enum ComputeType { COMPUTE_32F = 68, COMPUTE_64F = 70, COMPUTE_TF32 = 77 };
constexpr int DISALLOW_REDUCED_PRECISION_REDUCTION = 16, GEMM_DEFAULT = -1;

struct BlasHandle : Handle {
    int math_mode = 0;
    bool has_workspace = false;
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
                                                            int count, bool is_tf32, const void* bias_address) {
    Wide alpha = on_host((const Wide*)alpha_address), beta = on_host((const Wide*)beta_address);
    struct Item {
        T *a, *b, *c;
    };
    std::vector<Item> items;
    for (int i = 0; i < count; i++) items.push_back({a.at<T>(i), b.at<T>(i), c.at<T>(i)});
    const T* bias = bias_address ? array((const T*)bias_address, c.rows) : nullptr;
    enqueue([=] {
        auto operation = [](Operand x) { return CBLAS_TRANSPOSE(CblasNoTrans + x.operation); };
        for (Item item : items) {
            auto left = a.packed<Wide>(item.a), right = b.packed<Wide>(item.b), out = c.packed<Wide>(item.c);
            if (beta == Wide(0)) std::fill(out.begin(), out.end(), Wide(0));
            if constexpr (std::is_same_v<T, float>)
                for (auto* factor : {&left, &right})
                    if (is_tf32) std::transform(factor->begin(), factor->end(), factor->begin(), to_tf32);
            routine(CblasColMajor, operation(a), operation(b), c.rows, c.columns, k, as_factor(alpha), left.data(),
                    std::max(a.rows, 1), right.data(), std::max(b.rows, 1), as_factor(beta), out.data(),
                    std::max(c.rows, 1));
            for (size_t i = 0; i < out.size(); i++)
                item.c[i / c.rows * c.leading + i % c.rows] = T(bias ? out[i] + Wide(bias[i % c.rows]) : out[i]);
        }
    });
}

int multiply_in(int type, int compute, int k, const void* alpha, Operand a, Operand b, const void* beta, Operand c,
                int count, const void* bias) {
    bool is_tf32 = type == R_32F && compute == COMPUTE_TF32;
    REQUIRE(is_tf32 || compute == (type == R_64F || type == C_64F ? COMPUTE_64F : COMPUTE_32F));
    switch (type) {
        case R_16F:
            return multiply<_Float16, float>(scipy_cblas_sgemm, k, alpha, a, b, beta, c, count, is_tf32, bias), SUCCESS;
        case R_16BF:
            return multiply<BFloat16, float>(scipy_cblas_sgemm, k, alpha, a, b, beta, c, count, is_tf32, bias), SUCCESS;
        case R_32F:
            return multiply<float, float>(scipy_cblas_sgemm, k, alpha, a, b, beta, c, count, is_tf32, bias), SUCCESS;
        case R_64F:
            return multiply<double, double>(scipy_cblas_dgemm, k, alpha, a, b, beta, c, count, is_tf32, bias), SUCCESS;
        case C_32F:
            return multiply<c64, c64>(scipy_cblas_cgemm, k, alpha, a, b, beta, c, count, is_tf32, bias), SUCCESS;
        case C_64F:
            return multiply<c128, c128>(scipy_cblas_zgemm, k, alpha, a, b, beta, c, count, is_tf32, bias), SUCCESS;
        default:
            fault("data type %d is not emulated", type);
    }
}

enum { TRANSA = 3, TRANSB = 4, EPILOGUE = 7, BIAS_POINTER = 8, EPILOGUE_BIAS = 4 };
enum { MAX_WORKSPACE = 1, REDUCTION_SCHEMES = 3, ALIGNMENT_A = 5, ALIGNMENT_D = 8, IN_COMPUTE_TYPE = 2 };

struct Description {
    int compute;
    uint64_t attributes[9] = {};
};

struct Layout {
    int type, rows, columns, leading;

    Operand at(const void* address, int operation) const { return {address, operation, rows, columns, leading, 0}; }
};

struct Preference {
    uint64_t attributes[9] = {0, 0, 0, 7, 0, 256, 256, 256, 256};
};

// What a kernel was chosen for.
struct Algorithm {
    uint64_t workspace, alignment, rows;
};

int set(uint64_t& attribute, const void* value, size_t bytes, size_t expected) {
    REQUIRE(bytes == expected);
    return attribute = bytes == 8 ? on_host((const uint64_t*)value) : on_host((const uint32_t*)value), SUCCESS;
}

}  // namespace

extern "C" {

int cublasCreate_v2(BlasHandle** handle) { return *handle = new BlasHandle, SUCCESS; }

int cublasSetMathMode(BlasHandle* handle, int mode) { return handle->math_mode = mode, SUCCESS; }

// As documented, this takes the handle back to a workspace of the library's.
int cublasSetStream_v2(BlasHandle* handle, void* stream) {
    return handle->stream = stream, handle->has_workspace = false, SUCCESS;
}

int cublasSetWorkspace_v2(BlasHandle* handle, const char* start, size_t bytes) {
    LOCKED;
    REQUIRE(uintptr_t(start) % 256 == 0 && array(start, bytes));
    return handle->has_workspace = true, SUCCESS;
}

int cublasLtMatmulDescCreate(Description** own, int compute, int factors) {
    REQUIRE(factors == R_32F);
    return *own = new Description{compute}, SUCCESS;
}

int cublasLtMatrixLayoutCreate(Layout** own, int type, uint64_t rows, uint64_t columns, int64_t leading) {
    return *own = new Layout{type, int(rows), int(columns), int(leading)}, SUCCESS;
}

int cublasLtMatmulPreferenceCreate(Preference** own) { return *own = new Preference, SUCCESS; }
int cublasLtMatmulDescDestroy(Description* own) { return delete own, SUCCESS; }
int cublasLtMatrixLayoutDestroy(Layout* own) { return delete own, SUCCESS; }
int cublasLtMatmulPreferenceDestroy(Preference* own) { return delete own, SUCCESS; }

int cublasLtMatmulDescSetAttribute(Description* own, int name, const void* value, size_t bytes) {
    REQUIRE(name == TRANSA || name == TRANSB || name == EPILOGUE || name == BIAS_POINTER);
    return set(own->attributes[name], value, bytes, name == BIAS_POINTER ? 8 : 4);
}

int cublasLtMatmulPreferenceSetAttribute(Preference* own, int name, const void* value, size_t bytes) {
    REQUIRE(name == MAX_WORKSPACE || name == REDUCTION_SCHEMES || (name >= ALIGNMENT_A && name <= ALIGNMENT_D));
    return set(own->attributes[name], value, bytes, name == MAX_WORKSPACE ? 8 : 4);
}

// The library may have no kernel. Here it has none for three columns.
int cublasLtMatmulAlgoGetHeuristic(BlasHandle*, Description*, Layout*, Layout*, Layout*, Layout* d, Preference* wishes,
                                   int room, Algorithm* found, int* count) {
    auto& wished = wishes->attributes;
    REQUIRE(room > 0 && wished[REDUCTION_SCHEMES] == IN_COMPUTE_TYPE);
    *found = {wished[MAX_WORKSPACE], *std::max_element(wished + ALIGNMENT_A, wished + ALIGNMENT_D + 1),
              uint64_t(d->rows)};
    return *count = d->columns != 3, SUCCESS;
}

int cublasLtMatmul(BlasHandle* handle, Description* own, const void* alpha, const void* A, Layout* a, const void* B,
                   Layout* b, const void* beta, const void* C, Layout* c, void* D, Layout* d,
                   const Algorithm* algorithm, const char* workspace, size_t bytes, void* stream) {
    LOCKED;
    handle->enter();
    library_stream = stream;
    int transa = own->attributes[TRANSA], transb = own->attributes[TRANSB], k = transa ? a->rows : a->columns;
    auto* bias = (const void*)own->attributes[BIAS_POINTER];
    REQUIRE(own->attributes[EPILOGUE] == EPILOGUE_BIAS && C == D && c == d && a->type == d->type && b->type == d->type);
    REQUIRE((transa ? a->columns : a->rows) == d->rows && (transb ? b->rows : b->columns) == d->columns);
    REQUIRE((transb ? b->columns : b->rows) == k && algorithm->rows == uint64_t(d->rows) && d->columns != 3);
    REQUIRE(bytes >= algorithm->workspace && array(workspace, bytes));
    for (const void* address : {A, B, C, bias}) REQUIRE(uintptr_t(address) % algorithm->alignment == 0);
    return multiply_in(d->type, own->compute, k, alpha, a->at(A, transa), b->at(B, transb), beta, d->at(D, OP_N), 1,
                       bias);
}

int cublasGemmStridedBatchedEx(BlasHandle* handle, int transa, int transb, int m, int n, int k, const void* alpha,
                               const void* A, int a_type, int lda, long long a_stride, const void* B, int b_type,
                               int ldb, long long b_stride, const void* beta, void* C, int c_type, int ldc,
                               long long c_stride, int count, int compute, int algorithm) {
    LOCKED;
    handle->enter();
    // Other modes allow TF32 unasked, or sums in half precision, which this does not imitate.
    REQUIRE(handle->math_mode == DISALLOW_REDUCED_PRECISION_REDUCTION && algorithm == GEMM_DEFAULT);
    REQUIRE(a_type == c_type && b_type == c_type && count >= 0 && count <= MAX_BATCH);
    // Otherwise it would allocate as it goes.
    REQUIRE(handle->has_workspace || !is_captured(handle->stream));
    REQUIRE(count <= 1 || c_stride >= (long long)m * n);
    Operand a = Operand::of(A, transa, m, k, lda, a_stride), b = Operand::of(B, transb, k, n, ldb, b_stride);
    Operand c = Operand::of(C, OP_N, m, n, ldc, c_stride);
    return multiply_in(c_type, compute, k, alpha, a, b, beta, c, count, nullptr);
}

int cublasGemmEx(BlasHandle* handle, int transa, int transb, int m, int n, int k, const void* alpha, const void* A,
                 int a_type, int lda, const void* B, int b_type, int ldb, const void* beta, void* C, int c_type,
                 int ldc, int compute, int algorithm) {
    return cublasGemmStridedBatchedEx(handle, transa, transb, m, n, k, alpha, A, a_type, lda, 0, B, b_type, ldb, 0,
                                      beta, C, c_type, ldc, 0, 1, compute, algorithm);
}
}
