// Runs kernels. Blocks take turns, and each thread is a fiber that yields at barriers and shuffles. A warp runs as far
// ahead of the others as the barriers let it, so a missing barrier shows in one order of the warps or the other.
#include <dlfcn.h>
#include <setjmp.h>
#include <ucontext.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "emulator.h"

extern "C" {
struct Coordinate {
    unsigned x;
} threadIdx, blockIdx, gridDim;

// 0 runs threads and blocks forwards, 1 backwards, and 2 each way in turn.
int emulator_order = 2;
}

namespace {

constexpr unsigned THREADS = 256, WARP = 32;
constexpr size_t STACK_BYTES = 128 << 10, MAX_ARGUMENT_BYTES = 32764, MAX_SHARED_BYTES = 48 << 10;

// As in host.h.
struct KernelEntry {
    void (*run)(const void* arguments);
    size_t argument_bytes;
    char *shared_start, *shared_end;
};

struct Module {
    int device;
    void* library;
    const KernelEntry* entry;
};

enum State { RUNNABLE, AT_SHUFFLE, AT_BARRIER, FINISHED };

struct Fiber {
    jmp_buf resume;
    State state;
    void (*instruction)(void* const*);
    // Those to shared memory that have been started.
    std::vector<std::pair<void*, const void*>> copies;
} fibers[THREADS];

void* offers[THREADS];
// Whether a thread's condition held, at the last barrier and at the next.
bool has_held, holds;

jmp_buf scheduler;
const KernelEntry* running;
const void* running_arguments;

__attribute__((noinline)) void yield(State state) {
    Fiber& own = fibers[threadIdx.x];
    own.state = state;
    if (!_setjmp(own.resume)) _longjmp(scheduler, 1);
}

__attribute__((noinline)) void resume(unsigned thread) {
    threadIdx.x = thread;
    if (!_setjmp(scheduler)) _longjmp(fibers[thread].resume, 1);
}

__attribute__((noinline)) void start_fiber(unsigned thread) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {malloc(STACK_BYTES), 0, STACK_BYTES};
    makecontext(
        &context,
        [] {
            for (;;) yield(FINISHED), running->run(running_arguments);
        },
        0);
    threadIdx.x = thread;
    if (!_setjmp(scheduler)) setcontext(&context);
}

// The state that all of these threads are in.
State common_state(const Fiber* first, unsigned count) {
    for (const Fiber* fiber = first; fiber < first + count; fiber++)
        if (fiber->state != first->state) fault("only some threads reached a barrier or a shuffle");
    return first->state;
}

void run_warp(unsigned first, bool backwards) {
    Fiber* warp = fibers + first;
    for (;;) {
        for (unsigned lane = 0; lane < WARP; lane++) resume(first + (backwards ? WARP - 1 - lane : lane));
        if (common_state(warp, WARP) != AT_SHUFFLE) return;
        for (unsigned lane = 0; lane < WARP; lane++) REQUIRE(warp[lane].instruction == warp->instruction);
        warp->instruction(offers + first);
    }
}

void run_grid(const KernelEntry* entry, unsigned blocks, const void* arguments, bool backwards) {
    for (static unsigned started = 0; started < THREADS; started++) start_fiber(started);
    running = entry, running_arguments = arguments, gridDim.x = blocks;
    for (unsigned block = 0; block < blocks; block++) {
        blockIdx.x = backwards ? blocks - 1 - block : block;
        poison(entry->shared_start, entry->shared_end - entry->shared_start);
        do {
            for (unsigned first = 0; first < THREADS; first += WARP)
                run_warp(backwards ? THREADS - WARP - first : first, backwards);
            has_held = std::exchange(holds, false);
        } while (common_state(fibers, THREADS) == AT_BARRIER);
        for (Fiber& fiber : fibers) REQUIRE(fiber.copies.empty());
    }
}

}  // namespace

void meet_warp(void (*instruction)(void* const*), void* offer) {
    fibers[threadIdx.x].instruction = instruction, offers[threadIdx.x] = offer;
    yield(AT_SHUFFLE);
}

bool is_shared(const void* place) { return running->shared_start <= place && place < running->shared_end; }

extern "C" {

void __syncthreads() { yield(AT_BARRIER); }

int __syncthreads_or(int own) { return holds |= own, yield(AT_BARRIER), has_held; }

// The target is undefined until the copy is waited for.
void start_copy(void* shared, const void* global) {
    REQUIRE(is_shared(shared) && uintptr_t(shared) % 16 == 0 && uintptr_t(global) % 16 == 0);
    poison((char*)shared, 16);
    fibers[threadIdx.x].copies.emplace_back(shared, global);
}

void finish_copies() {
    for (auto [shared, global] : std::exchange(fibers[threadIdx.x].copies, {})) memcpy(shared, global, 16);
}

void emulator_misaligned() { fault("a kernel used a misaligned address"); }

float emulator_half_to_float(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }

unsigned short emulator_float_to_half(float x) { return __builtin_bit_cast(unsigned short, _Float16(x)); }

// The image is a library for the host, after its length.
int cuModuleLoadData(Module** module, const size_t* image) {
    LOCKED;
    static unsigned loaded;
    // Kernels link against this library.
    REQUIRE(dlopen("libcuda.so", RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL));
    // The loader knows a library by its path, so none may be used twice.
    std::string path = "/tmp/rtensor-kernel-" + std::to_string(loaded++) + "-XXXXXX";
    int file = mkstemp(path.data());
    REQUIRE(write(file, image + 1, *image) == ssize_t(*image));
    *module = new Module{current_device(), dlopen(path.c_str(), RTLD_NOW)};
    close(file), unlink(path.c_str());
    if (!(*module)->library) fault("%s", dlerror());
    return SUCCESS;
}

int cuModuleGetFunction(Module** function, Module* module, const char* name) {
    module->entry = (const KernelEntry*)dlsym(module->library, name);
    REQUIRE(module->entry && size_t(module->entry->shared_end - module->entry->shared_start) <= MAX_SHARED_BYTES);
    return *function = module, SUCCESS;
}

int cuLaunchKernel(Module* function, unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned threads,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, void* stream, void** parameters,
                   void** extra) {
    LOCKED;
    REQUIRE(function->device == current_device() && blocks > 0 && blocks <= INT32_MAX && threads == THREADS);
    REQUIRE(grid_y == 1 && grid_z == 1 && block_y == 1 && block_z == 1 && shared_bytes == 0 && !parameters);
    REQUIRE(extra[0] == (void*)1 && extra[2] == (void*)2 && !extra[4]);
    size_t bytes = *(size_t*)extra[3], expected = function->entry->argument_bytes;
    if (bytes != expected || bytes > MAX_ARGUMENT_BYTES)
        fault("a kernel with %zu bytes of fields got %zu", expected, bytes);
    std::vector<uint64_t> words((uint64_t*)extra[1], (uint64_t*)extra[1] + bytes / 8);
    for (uint64_t& word : words) word = translated(word);
    static unsigned turn;
    bool backwards = emulator_order == 2 ? __builtin_parity(turn++) : emulator_order;
    emulator_counts.launches++;
    return enqueue([=] { run_grid(function->entry, blocks, words.data(), backwards); }, stream), SUCCESS;
}
}
