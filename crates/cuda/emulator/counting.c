// A driver, and a cuBLAS, that run nothing: they hand out addresses, answer every download with zeros, and count calls.
// It reports an H100. `make count-gpu` uses it.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct {
    uint64_t launches, products, waits, bytes, kernels;
} counts;
// Whether to print each launch.
int is_verbose;

static __thread void* current;
static void* captured;
static uint64_t next_address = 1ull << 40;

static int count(uint64_t* counter, const char* name, unsigned size) {
    if (is_verbose) printf("%s %u\n", name, size), fflush(stdout);
    return *counter += !captured, 0;
}

#define SUCCEEDS(name) \
    int name() { return 0; }
#define GIVES_HANDLE(name) \
    int name(void** handle) { return *handle = malloc(1), 0; }
#define COUNTS(name, counter) \
    int name() { return count(&counts.counter, #name, 1); }

// clang-format off
SUCCEEDS(cuInit) SUCCEEDS(cuMemPoolSetAttribute) SUCCEEDS(cuMemPoolGetAttribute) SUCCEEDS(cuMemPoolTrimTo)
SUCCEEDS(cuMemFreeAsync) SUCCEEDS(cuMemFree_v2) SUCCEEDS(cuMemcpyHtoDAsync_v2) SUCCEEDS(cuEventRecord)
SUCCEEDS(cuEventQuery) SUCCEEDS(cuEventDestroy_v2) SUCCEEDS(cuStreamWaitEvent) SUCCEEDS(cuGraphDestroy)
SUCCEEDS(cuGraphExecDestroy) SUCCEEDS(cublasSetMathMode) SUCCEEDS(cublasSetStream_v2) SUCCEEDS(cublasSetWorkspace_v2)
SUCCEEDS(cublasLtMatmulDescSetAttribute) SUCCEEDS(cublasLtMatmulPreferenceSetAttribute)
SUCCEEDS(cublasLtMatmulPreferenceDestroy)
GIVES_HANDLE(cuDevicePrimaryCtxRetain) GIVES_HANDLE(cuMemPoolCreate) GIVES_HANDLE(cuEventCreate)
GIVES_HANDLE(cuStreamCreateWithPriority) GIVES_HANDLE(cuGraphInstantiateWithFlags) GIVES_HANDLE(cublasCreate_v2)
GIVES_HANDLE(cublasLtMatmulDescCreate) GIVES_HANDLE(cublasLtMatrixLayoutCreate)
GIVES_HANDLE(cublasLtMatmulPreferenceCreate)
COUNTS(cuCtxSynchronize, waits) COUNTS(cuStreamSynchronize, waits) COUNTS(cuEventSynchronize, waits)
COUNTS(cuMemcpyDtoDAsync_v2, launches) COUNTS(cuGraphLaunch, launches)
COUNTS(cublasGemmEx, products) COUNTS(cublasGemmStridedBatchedEx, products) COUNTS(cublasLtMatmul, products)

int cuDriverGetVersion(int* version) { return *version = 13000, 0; }
// clang-format on

// NVRTC asks any driver that it finds for this.
int cuGetExportTable() { return 801; }
int cuDeviceGetCount(int* count) { return *count = 1, 0; }
int cuDeviceGet(int* device) { return *device = 0, 0; }
int cuDeviceGetName(char* name) { return strcpy(name, "Counting GPU"), 0; }
// Compute capability 9.0, 132 multiprocessors, and memory pools.
int cuDeviceGetAttribute(int* value, int which) {
    return *value = which == 75 ? 9 : which == 16 ? 132 : which == 115, 0;
}
int cuCtxGetCurrent(void** context) { return *context = current, 0; }
int cuCtxSetCurrent(void* context) { return current = context, 0; }
int cuMemGetInfo_v2(size_t* free, size_t* total) { return *free = *total = 80ull << 30, 0; }
int cuMemHostAlloc(void** start, size_t bytes) { return *start = malloc(bytes), 0; }
int cuMemcpyDtoHAsync_v2(void* to, uint64_t from, size_t bytes) { return memset(to, 0, bytes), 0; }
int cuModuleLoadData(void** module) { return *module = (void*)++counts.kernels, 0; }
int cuModuleGetFunction(char** function, void* module, char* name) { return *function = strdup(name), 0; }
int cuLaunchKernel(char* function, unsigned blocks) { return count(&counts.launches, function, blocks); }
int cuStreamBeginCapture_v2(void* stream) { return captured = stream, 0; }
int cuStreamEndCapture() { return captured = 0, 0; }
int cuStreamIsCapturing(void* stream, int* status) { return *status = stream == captured, 0; }

int cuMemAlloc_v2(uint64_t* address, size_t bytes) {
    return *address = next_address, next_address += bytes, counts.bytes += bytes, 0;
}
int cuMemAllocFromPoolAsync(uint64_t* address, size_t bytes) { return cuMemAlloc_v2(address, bytes); }

int cublasLtMatmulAlgoGetHeuristic(void* handle, void* operation, void* a, void* b, void* c, void* d, void* wishes,
                                   int room, void* found, int* count) {
    return *count = 1, 0;
}
