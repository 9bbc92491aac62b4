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

template <class T> T* pointer(const void* address) { return (T*)address; }

// The entry point of a kernel's struct, whose fields are the arguments.
#define KERNEL(name, ...) \
    extern "C" __global__ void __launch_bounds__(BLOCK) rtensor_##name(const __grid_constant__ __VA_ARGS__ kernel) { \
        kernel.run(); \
    }

#endif
