// The steps around the factorisations of cuSOLVER and cuBLAS.
#include "complex.cuh"
#include "loops.cuh"

struct Addresses {
    u64* out;
    u64 first, step, count;

    void run() const {
        if (u64 i = thread_index(); i < count) out[i] = first + i * step;
    }
};

// Column-major matrices with no gap between their columns.
template <class T> struct Stack {
    char* start;
    u64 step, count;
    Divisor rows, columns;

    T* column(u64 matrix, u64 index) const { return pointer<T>(start + matrix * step) + index * rows.size; }
};

template <class T> auto real_part(T x) {
    if constexpr (is_complex<T>)
        return x.re;
    else
        return x;
}

enum Form { LOWER, UPPER, IDENTITY, HERMITIAN };

// Brings matrices to a form, with a thread for each element. A Hermitian one comes from its lower triangle.
template <int FORM, class T> struct Impose {
    Stack<T> a;

    void run() const {
        u64 matrix = thread_index(), row = a.rows.split(matrix), column = a.columns.split(matrix);
        if (matrix >= a.count) return;
        T& element = a.column(matrix, column)[row];
        if (FORM == IDENTITY)
            element = cast<T>(row == column);
        else if (FORM == LOWER ? row < column : FORM == UPPER && row > column)
            element = T();
        else if (FORM == HERMITIAN && row == column)
            element = cast<T>(real_part(element));
        else if (FORM == HERMITIAN && row < column)
            element = conj(a.column(matrix, row)[column]);
    }
};

// NVIDIA does not say what its routines report for NaN, so these two settle that, with a thread for each matrix.
template <class T> struct SettleLu {
    Stack<T> a;
    Stack<i32> pivots, info;

    void run() const {
        u64 matrix = thread_index();
        if (matrix >= a.count) return;
        i32 first_zero = 0, *swaps = pivots.column(matrix, 0);
        for (i32 k = pivots.rows.size; k > 0; k--) {
            if (a.column(matrix, k - 1)[k - 1] == T()) first_zero = k;
            if (swaps[k - 1] < k || swaps[k - 1] > i32(a.rows.size)) swaps[k - 1] = k;
        }
        *info.column(matrix, 0) = first_zero;
    }
};

template <class T> struct SettleCholesky {
    Stack<T> a;
    Stack<i32> info;

    void run() const {
        u64 matrix = thread_index();
        if (matrix >= a.count) return;
        i32 failed = *info.column(matrix, 0);
        for (i32 k = failed ? failed - 1 : i32(a.rows.size); k > 0; k--)
            if (!(real_part(a.column(matrix, k - 1)[k - 1]) > 0)) failed = k;
        *info.column(matrix, 0) = failed;
    }
};

// Swaps each row in turn with the one that its 1-based pivot names, with a thread for each column.
template <class T> struct SwapRows {
    Stack<T> b;
    Stack<i32> pivots;

    void run() const {
        u64 matrix = thread_index(), index = b.columns.split(matrix);
        if (matrix >= b.count) return;
        T* column = b.column(matrix, index);
        for (u64 row = 0; row < pivots.rows.size; row++) {
            T &other = column[pivots.column(matrix, 0)[row] - 1], own = column[row];
            column[row] = other;
            other = own;
        }
    }
};

// Multiplies `c` by the Q of a QR factorisation, or by its adjoint, with a thread for each column. NVIDIA has no
// batched routine for this.
template <int ADJOINT, class T> struct Reflect {
    Stack<T> c, reflectors, taus;

    void run() const {
        using Wide = Widest<T>;
        u64 matrix = thread_index(), index = c.columns.split(matrix), steps = taus.rows.size;
        if (matrix >= c.count) return;
        T* x = c.column(matrix, index);
        for (u64 step = 0; step < steps; step++) {
            u64 k = ADJOINT ? step : steps - 1 - step;
            const T *v = reflectors.column(matrix, k), tau = taus.column(matrix, 0)[k];
            if (tau == T()) continue;
            // The first element of a reflector is an implied 1.
            Wide along = cast<Wide>(x[k]);
            for (u64 i = k + 1; i < c.rows.size; i++) along = along + cast<Wide>(conj(v[i]) * x[i]);
            T factor = (ADJOINT ? conj(tau) : tau) * cast<T>(along);
            x[k] = x[k] - factor;
            for (u64 i = k + 1; i < c.rows.size; i++) x[i] = x[i] - factor * v[i];
        }
    }
};
