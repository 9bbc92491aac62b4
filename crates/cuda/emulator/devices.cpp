// The stand-in driver's devices and contexts, and the stand-in for NVML. The environment can make them worse.
#include <pthread.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>

#include "emulator.h"

std::recursive_mutex& global_lock = *new std::recursive_mutex;
Counts emulator_counts;

void fault(const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("CUDA emulator: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    abort();
}

int setting(const char* name, int otherwise) { return getenv(name) ? atoi(getenv(name)) : otherwise; }

namespace {

constexpr int NOT_INITIALIZED = 3, INVALID_DEVICE = 101;

// A context is the index of its device.
int contexts[DEVICES] = {0, 1};
thread_local int* current;
bool is_started, is_forked;

int capability() { return setting("EMULATOR_CAPABILITY", 90); }

}  // namespace

int current_device() {
    if (!current) fault("no context is current on this thread");
    return *current;
}

extern "C" {

int cuDriverGetVersion(int* version) { return *version = setting("EMULATOR_VERSION", 13000), SUCCESS; }

int cuInit(unsigned flags) {
    REQUIRE(flags == 0);
    return is_started = true, pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
}

int cuDeviceGetCount(int* count) { return *count = DEVICES, is_started ? SUCCESS : NOT_INITIALIZED; }

int cuDeviceGet(int* device, int index) {
    return *device = index, !is_started || is_forked ? NOT_INITIALIZED : index < DEVICES ? SUCCESS : INVALID_DEVICE;
}

int cuDeviceGetName(char* name, int room, int) { return snprintf(name, room, "Emulated GPU"), SUCCESS; }

int cuDeviceGetAttribute(int* value, int attribute, int) {
    switch (attribute) {
        case 16:
            return *value = 2, SUCCESS;  // multiprocessors: few, so that small tensors take the paths of large ones
        case 75:
            return *value = capability() / 10, SUCCESS;
        case 76:
            return *value = capability() % 10, SUCCESS;
        case 115:
            return *value = setting("EMULATOR_POOLS", 1), SUCCESS;
        default:
            fault("attribute %d is not emulated", attribute);
    }
}

int cuDevicePrimaryCtxRetain(int** context, int device) { return *context = &contexts[device], SUCCESS; }

int cuCtxGetCurrent(int** context) { return *context = current, is_forked ? NOT_INITIALIZED : SUCCESS; }

int cuCtxSetCurrent(int* context) { return current = context, SUCCESS; }

int nvmlInit_v2() { return SUCCESS; }

int nvmlDeviceGetCount_v2(unsigned* count) { return *count = DEVICES, SUCCESS; }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, int** device) { return *device = &contexts[index], SUCCESS; }

int nvmlDeviceGetCudaComputeCapability(int*, int* major, int* minor) {
    return *major = capability() / 10, *minor = capability() % 10, SUCCESS;
}
}
