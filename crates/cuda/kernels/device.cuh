// All that only a GPU's compiler understands. The emulator has its own version of this file, and of no other.
#ifndef RTENSOR_DEVICE_CUH
#define RTENSOR_DEVICE_CUH

inline float half_to_float(unsigned short bits) {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
}

inline unsigned short float_to_half(float x) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return bits;
}

// Every thread of the warp must call this at once. Gives the value of the thread in `lane`, modulo 32.
inline unsigned shuffle_word(unsigned value, unsigned lane) { return __shfl_sync(0xffffffff, value, lane); }

// Two floats, rounded into the halves of a word. From here to `finish_copies`, all need compute capability 8.0.
inline unsigned pack_halves(float low, float high) {
    unsigned word;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    return word;
}

inline unsigned pack_brains(float low, float high) {
    unsigned word;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    return word;
}

// The warp adds the product of 16 rows and 8 columns, each of eight words.
#define MULTIPLY(name, shape, type) \
    inline void name(float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) { \
        asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type \
                     ".f32 " \
                     "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
                     : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) \
                     : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1)); \
    }
MULTIPLY(multiply_halves, "m16n8k16", "f16")
MULTIPLY(multiply_brains, "m16n8k16", "bf16")
MULTIPLY(multiply_singles, "m16n8k8", "tf32")

// The warp reads four squares of shared memory, each of eight rows of 16 bytes. Every thread names one row.
#define LOAD_SQUARES(name, form) \
    inline void name(unsigned (&words)[4], const void* row) { \
        asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                     : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3]) \
                     : "r"(unsigned(__cvta_generic_to_shared(row))) \
                     : "memory"); \
    }
LOAD_SQUARES(load_squares, "")
LOAD_SQUARES(load_turned_squares, ".trans")

// 16 aligned bytes, which have reached shared memory once this thread has called `finish_copies`.
inline void start_copy(void* shared, const void* global) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(unsigned(__cvta_generic_to_shared(shared))),
                 "l"(__cvta_generic_to_global(global))
                 : "memory");
}

inline void finish_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// Within 2 ULP. A subnormal result becomes 0.
inline float quick_exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

template <class T> T* pointer(const void* address) { return (T*)address; }

// The entry point of a kernel's struct, whose fields are the arguments.
#define KERNEL(name, ...) \
    extern "C" __global__ void __launch_bounds__(BLOCK) rtensor_##name(const __grid_constant__ __VA_ARGS__ kernel) { \
        kernel.run(); \
    }

#endif
