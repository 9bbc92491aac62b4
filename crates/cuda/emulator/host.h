// Takes the place of kernels/device.cuh, so that the other headers compile for the host. It includes nothing, since
// standard headers would take longer to parse than the kernel.
#define RTENSOR_DEVICE_CUH

extern "C" {
struct Coordinate {
    unsigned x;
};
extern Coordinate threadIdx, blockIdx, gridDim;
void __syncthreads();
// Every thread of the warp must call this at once. Gives the value of the thread in `lane`.
unsigned emulator_exchange(unsigned value, unsigned lane);
int __syncthreads_or(int holds);
inline void __threadfence_system() {}
void emulator_multiply(int format, float* sums, const unsigned* a, unsigned b0, unsigned b1);
void emulator_load_squares(unsigned* words, const void* row, bool is_turned);
void start_copy(void* shared, const void* global);
void finish_copies();
void emulator_misaligned();
float emulator_half_to_float(unsigned short);
unsigned short emulator_float_to_half(float);
// The bounds of this library's zeroed data, which is its shared memory.
extern char __bss_start[] __attribute__((visibility("hidden"))), _end[] __attribute__((visibility("hidden")));
}

#define __shared__ static

inline float half_to_float(unsigned short bits) { return emulator_half_to_float(bits); }
inline unsigned short float_to_half(float x) { return emulator_float_to_half(x); }

inline unsigned shuffle_word(unsigned value, unsigned lane) { return emulator_exchange(value, lane); }

inline unsigned pack_halves(float low, float high) { return float_to_half(low) | unsigned(float_to_half(high)) << 16; }
inline unsigned pack_brains(float low, float high) {
    auto rounded = [](float x) {
        unsigned bits = __builtin_bit_cast(unsigned, x);
        return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    };
    return rounded(low) | rounded(high) << 16;
}

#define MULTIPLY(name, format) \
    inline void name(float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) { \
        emulator_multiply(format, sums, a, b0, b1); \
    }
MULTIPLY(multiply_halves, 0)
MULTIPLY(multiply_brains, 1)
MULTIPLY(multiply_singles, 2)

inline void load_squares(unsigned (&words)[4], const void* row) { emulator_load_squares(words, row, false); }
inline void load_turned_squares(unsigned (&words)[4], const void* row) { emulator_load_squares(words, row, true); }
inline float quick_exp2(float x) { return x < -126 ? 0 : __builtin_exp2f(x); }

inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned __int128)a * b >> 64;
}
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline void* memcpy(void* to, const void* from, unsigned long bytes) { return __builtin_memcpy(to, from, bytes); }

// A GPU faults on a misaligned access, where x86 would not.
template <class T> T* pointer(const void* address) {
    if ((unsigned long)address % alignof(T)) emulator_misaligned();
    return (T*)address;
}

#define MATH(name) \
    inline float name(float x) { return __builtin_##name##f(x); } \
    inline double name(double x) { return __builtin_##name(x); }
#define MATH2(name) \
    inline float name(float x, float y) { return __builtin_##name##f(x, y); } \
    inline double name(double x, double y) { return __builtin_##name(x, y); }
// A namespace, or these would be the C library's own symbols.
inline namespace math {
MATH(fabs)
MATH(floor)
MATH(ceil)
MATH(trunc)
MATH(rint)
MATH(round)
MATH(sqrt)
MATH(exp)
MATH(exp2)
MATH(expm1)
MATH(log)
MATH(log2)
MATH(log10)
MATH(log1p)
MATH(sin)
MATH(cos)
MATH(tan)
MATH(asin)
MATH(acos)
MATH(atan)
MATH(sinh)
MATH(cosh)
MATH(tanh)
MATH(asinh)
MATH(acosh)
MATH(atanh)
MATH(erf)
MATH(erfc)
MATH(lgamma)
MATH(tgamma)
MATH(j0)
MATH(j1)
MATH(y0)
MATH(y1)
MATH2(pow)
MATH2(fmod)
MATH2(atan2)
MATH2(hypot)
MATH2(copysign)
MATH2(nextafter)
inline float fma(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
inline double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }
inline float fmaxf(float x, float y) { return x > y || y != y ? x : y; }
inline double frexp(double x, int* exponent) { return __builtin_frexp(x, exponent); }
}  // namespace math

// What the stand-in driver launches.
struct KernelEntry {
    void (*run)(const void* arguments);
    unsigned long argument_bytes;
    char *shared_start, *shared_end;
};

#define KERNEL(name, ...) \
    extern "C" const KernelEntry rtensor_##name = { \
        [](const void* arguments) { ((const __VA_ARGS__*)arguments)->run(); }, sizeof(__VA_ARGS__), __bss_start, \
        _end};
