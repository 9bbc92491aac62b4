// The type behind each dtype, and conversions among them that match the CPU's.
#pragma once
#include "device.cuh"

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;

constexpr u32 BLOCK = 256, WARP = 32;

template <class A, class B> constexpr bool is_same = false;
template <class A> constexpr bool is_same<A, A> = true;

template <bool CONDITION, class A, class B> struct Choice {
    using Type = A;
};
template <class A, class B> struct Choice<false, A, B> {
    using Type = B;
};
template <bool CONDITION, class A, class B> using If = typename Choice<CONDITION, A, B>::Type;

template <class To, class From> To same_bits(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

template <class T> struct alignas(2 * sizeof(T)) Complex {
    T re, im;
};
using c64 = Complex<float>;
using c128 = Complex<double>;

// These four are only stored. Any byte but zero is true.
struct Bool {
    u8 byte;
};
struct Half {
    u16 bits;
};
struct BFloat16 {
    u16 bits;
};

struct alignas(4) c32 {
    Half re, im;
};

// The formats of dtype/float8.rs.
enum class Ends { Infinite, Saturating, UnsignedZero, Powers };

template <u32 FRACTION, u32 BIAS, Ends ENDS> struct Float8 {
    u8 code;

    static constexpr u32 DROPPED = 23 - FRACTION, REBIAS = (127 - BIAS) << 23;

    static float decode(u32 code) {
        float nan = same_bits<float>(0x7fc00000u);
        if constexpr (ENDS == Ends::Powers) {
            return code == 0xff ? nan : same_bits<float>(code == 0 ? 1u << 22 : code << 23);
        } else {
            u32 magnitude = code & 0x7f;
            if (ENDS == Ends::UnsignedZero && code == 0x80) return nan;
            float value = same_bits<float>((magnitude << DROPPED) + REBIAS);
            if (magnitude >> FRACTION == 0) value = float(magnitude) * same_bits<float>((128 - BIAS - FRACTION) << 23);
            if (ENDS == Ends::Infinite && magnitude >= 0x7c)
                value = magnitude == 0x7c ? same_bits<float>(0x7f800000u) : nan;
            if (ENDS == Ends::Saturating && magnitude == 0x7f) value = nan;
            return code & 0x80 ? -value : value;
        }
    }

    static u32 encode(float x) {
        u32 bits = same_bits<u32>(x) & 0x7fffffff, half = 1u << (DROPPED - 1);
        if constexpr (ENDS == Ends::Powers) {
            u32 code = (bits + half - u32(bits == half)) >> DROPPED;
            return code < 0xff ? code : 0xff;
        } else {
            u32 sign = same_bits<u32>(x) >> 24 & 0x80, offset = (151 - BIAS - FRACTION) << 23;
            u32 code = bits < (128 - BIAS) << 23
                           ? same_bits<u32>(same_bits<float>(bits) + same_bits<float>(offset)) - offset
                           : (bits - REBIAS + half - 1 + (bits >> DROPPED & 1)) >> DROPPED;
            if (ENDS == Ends::UnsignedZero) return code > 0x7f ? 0x80 : code == 0 ? 0 : sign | code;
            u32 greatest = ENDS == Ends::Infinite ? 0x7c : 0x7e;
            return sign | (x != x ? 0x7f : code < greatest ? code : greatest);
        }
    }
};
using E4M3Fn = Float8<3, 7, Ends::Saturating>;
using E4M3Fnuz = Float8<3, 8, Ends::UnsignedZero>;
using E5M2 = Float8<2, 15, Ends::Infinite>;
using E5M2Fnuz = Float8<2, 16, Ends::UnsignedZero>;
using E8M0Fnu = Float8<0, 127, Ends::Powers>;

template <class T> constexpr bool is_float8 = false;
template <u32 FRACTION, u32 BIAS, Ends ENDS> constexpr bool is_float8<Float8<FRACTION, BIAS, ENDS>> = true;

template <class T> constexpr bool is_float = is_same<T, float> || is_same<T, double>;
template <class T> constexpr bool is_complex = is_same<T, c64> || is_same<T, c128>;
template <class T> constexpr bool is_half = is_same<T, Half> || is_same<T, BFloat16>;

// The type that arithmetic on a stored one is done in, and the one that long sums are carried in.
template <class T> using Computed =
    If<is_half<T> || is_float8<T>, float, If<is_same<T, Bool>, bool, If<is_same<T, c32>, c64, T>>>;
template <class T> using Widest = If<is_complex<Computed<T>>, c128, If<is_float<Computed<T>>, double, i64>>;

inline double infinity() { return same_bits<double>(0x7ffull << 52); }
inline double not_a_number() { return same_bits<double>(0xfffull << 51); }

template <class To, class From> To cast(From x) {
    if constexpr (is_same<To, From>) {
        return x;
    } else if constexpr (is_same<From, Bool>) {
        return cast<To>(x.byte != 0);
    } else if constexpr (is_same<From, Half>) {
        return cast<To>(half_to_float(x.bits));
    } else if constexpr (is_same<From, BFloat16>) {
        return cast<To>(same_bits<float>(u32(x.bits) << 16));
    } else if constexpr (is_float8<From>) {
        return cast<To>(From::decode(x.code));
    } else if constexpr (is_same<From, c32>) {
        return cast<To>(c64{cast<float>(x.re), cast<float>(x.im)});
    } else if constexpr (is_same<To, c32>) {
        c64 wide = cast<c64>(x);
        return {cast<Half>(wide.re), cast<Half>(wide.im)};
    } else if constexpr (is_same<To, Bool>) {
        return {cast<bool>(x)};
    } else if constexpr (is_same<To, Half>) {
        return {float_to_half(cast<float>(x))};
    } else if constexpr (is_same<To, BFloat16>) {
        float wide = cast<float>(x);
        u32 bits = same_bits<u32>(wide);
        return {u16((wide != wide ? bits | 1 << 22 : bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
    } else if constexpr (is_float8<To>) {
        return {u8(To::encode(cast<float>(x)))};
    } else if constexpr (is_complex<To>) {
        using Part = decltype(To::re);
        if constexpr (is_complex<From>)
            return {Part(x.re), Part(x.im)};
        else
            return {Part(x), 0};
    } else if constexpr (is_complex<From>) {
        if constexpr (is_same<To, bool>)
            return x.re != 0 || x.im != 0;
        else
            return cast<To>(x.re);
    } else if constexpr (is_float<From> && !is_float<To> && !is_same<To, bool>) {
        // Saturates to 64 bits, and then wraps.
        constexpr From LIMIT = From(1ull << 63);
        if (x >= LIMIT) return To(is_same<To, u64> && x < 2 * LIMIT ? u64(x) : is_same<To, u64> ? ~0ull : ~0ull >> 1);
        return To(x != x ? 0 : x <= -LIMIT ? i64(1ull << 63) : i64(x));
    } else {
        return To(x);
    }
}

template <class Stored, class T = Computed<Stored>> T load(const char* address) {
    return cast<T>(*pointer<Stored>(address));
}
template <class Stored, class T> void store(char* address, T value) { *pointer<Stored>(address) = cast<Stored>(value); }

// Neighbouring elements that one instruction moves.
template <class T, int WIDTH> struct alignas(sizeof(T) * WIDTH < 16 ? sizeof(T) * WIDTH : 16) Packet {
    T at[WIDTH];
};

template <class T> bool is_nan(T x) { return x != x; }
template <class T> T least(T a, T b) { return b < a ? b : a; }

// NaN wins both of these.
template <class T> T greater(T x, T y) { return x > y || is_nan(x) ? x : y; }
template <class T> T lesser(T x, T y) { return x < y || is_nan(x) ? x : y; }

template <class T> T highest() {
    if constexpr (is_float<T>)
        return T(infinity());
    else if constexpr (T(-1) > T(0))
        return T(-1);
    else
        return T(~0ull >> (65 - 8 * sizeof(T)));
}

template <class T> T lowest() {
    if constexpr (is_float<T>)
        return -highest<T>();
    else
        return T(-1) > T(0) ? T(0) : T(-highest<T>() - 1);
}

inline u64 thread_index() { return u64(blockIdx.x) * BLOCK + threadIdx.x; }
