// What reductions, scans and scatters compute. A fold lifts each element to a `Total`, which has at most 16 bytes,
// and merges those in any grouping.
#pragma once
#include "math.cuh"

template <class T, class Carried> struct Plain {
    using Total = Carried;
    static Total lift(T x, double centre, i64 position) { return cast<Total>(x); }
    static Total finish(Total total) { return total; }
};

// Integers are carried unsigned, so that they wrap.
template <class T> struct Arithmetic : Plain<T, If<is_same<Widest<T>, i64>, u64, Widest<T>>> {
    static Widest<T> finish(typename Arithmetic::Total total) { return cast<Widest<T>>(total); }
};

template <class T> struct Sum : Arithmetic<T> {
    using Total = typename Arithmetic<T>::Total;
    static Total empty() { return {}; }
    static Total merge(Total a, Total b) { return a + b; }
};

template <class T> struct NanSum : Sum<double> {
    static double lift(T x, double, i64) { return is_nan(x) ? 0 : double(x); }
};

template <class T> struct Magnitudes : Sum<double> {
    static double lift(T x, double, i64) { return fabs(x); }
};

template <class T> struct Ties : Sum<i64> {
    static u64 lift(T x, double centre, i64) { return x == T(centre) || (is_nan(x) && is_nan(centre)); }
};

template <class T> struct Nonzeros : Sum<i64> {
    static u64 lift(T x, double, i64) { return x != T(); }
};

template <class T> struct Xor : Sum<i64> {
    static u64 lift(T x, double, i64) { return same_bits<u64>(x); }
    static u64 merge(u64 a, u64 b) { return a ^ b; }
};

template <class T> struct Product : Arithmetic<T> {
    using Total = typename Arithmetic<T>::Total;
    static Total empty() { return cast<Total>(1); }
    static Total merge(Total a, Total b) { return a * b; }
};

template <class T> struct Squares : Sum<double> {
    static double lift(T x, double centre, i64) { return squared_magnitude(centre - cast<Widest<T>>(x)); }
};

template <class T> struct Checksum : Sum<i64> {
    static u64 lift(T x, double, i64 position) {
        u64 word = u64(x) + u64(position) * 0x9e3779b97f4a7c15ull;
        word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9ull;
        return word ^ word >> 27;
    }
};

template <class T> struct LogSumExp : Plain<T, T> {
    static T empty() { return cast<T>(-infinity()); }
    static T merge(T a, T b) { return logaddexp(a, b); }
};

template <class T> struct Max : Plain<T, T> {
    static T empty() { return lowest<T>(); }
    static T merge(T a, T b) { return greater(a, b); }
};

// The power of two at or below the largest magnitude, by which a division is exact. It is 1 if all are zero, and
// infinite unless all are finite.
template <class T> struct Scale : Max<T> {
    static T lift(T x, double, i64) { return fabs(x); }

    static T finish(T largest) {
        u64 exponent = same_bits<u64>(greater<double>(largest, 0x1p-1022)) & 0x7ffull << 52;
        return largest == 0 ? T(1) : T(same_bits<double>(exponent));
    }
};

template <class T> struct Min : Plain<T, T> {
    static T empty() { return highest<T>(); }
    static T merge(T a, T b) { return lesser(a, b); }
};

template <class T> struct MaxMagnitude : Max<T> {
    static T lift(T x, double, i64) { return fabs(x); }
};

template <class T> struct MinMagnitude : Min<T> {
    static T lift(T x, double, i64) { return fabs(x); }
};

template <class T> struct Latest : Plain<T, T> {
    static T merge(T, T b) { return b; }
};

// The position of an extreme. NaN beats every number.
template <class T, bool LARGEST, bool LAST> struct ArgExtreme {
    struct Total {
        T value;
        i64 position;
    };
    static Total empty() { return {T(), -1}; }
    static Total lift(T x, double, i64 position) { return {x, position}; }
    static i64 finish(Total total) { return total.position; }

    static Total merge(Total a, Total b) {
        if (a.position < 0 || b.position < 0) return a.position < 0 ? b : a;
        bool ties = a.value == b.value || (is_nan(a.value) && is_nan(b.value));
        bool wins = ties ? (a.position < b.position) != LAST
                         : is_nan(a.value) || (LARGEST ? a.value > b.value : a.value < b.value);
        return wins ? a : b;
    }
};

template <class T> using FirstMax = ArgExtreme<T, true, false>;
template <class T> using FirstMin = ArgExtreme<T, false, false>;
template <class T> using LastMax = ArgExtreme<T, true, true>;
template <class T> using LastMin = ArgExtreme<T, false, true>;

// Room for any total.
constexpr u64 TOTAL_BYTES = 16;
