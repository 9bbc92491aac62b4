// What the stand-ins for NVIDIA's driver and libraries share.
//
// A device address is a host address with a tag in its top bits, so the host faults if it follows one. Work is queued,
// and runs only when something waits for it, so a missing wait gives wrong values.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>

using Address = uint64_t;

// Reports a broken rule of the CUDA API, and ends the process so that no test can mistake it for a refusal.
[[noreturn]] void fault(const char* format, ...) __attribute__((format(printf, 1, 2)));

#define REQUIRE(condition) ((condition) ? void() : fault("%s: expected %s", __func__, #condition))

// Every entry point holds this.
#define LOCKED std::lock_guard<std::recursive_mutex> locked(global_lock)
extern std::recursive_mutex& global_lock;

constexpr int DEVICES = 2;

// The device of the calling thread's context. It is a fault to have none.
int current_device();

// An integer from the environment.
int setting(const char* name, int otherwise);

// Queues work on a stream of the current device, or adds it to the graph that is being captured from that.
void enqueue(std::function<void()> work, void* stream);
void enqueue_on(int device, void* stream, std::function<void()> work);
bool is_captured(void* stream);
// Runs what is queued on a stream.
void finish(void* stream);

// Suspends a kernel's thread until its whole warp has come with the same `instruction`, which is given all their
// offers.
void meet_warp(void (*instruction)(void* const* offers), void* offer);
// Whether this is the running block's shared memory.
bool is_shared(const void* place);

// Where `bytes` bytes at a device address are kept. They must lie in one live block of `device`.
char* resolve(Address address, size_t bytes, int device);

template <class T> T* on_device(const T* address, size_t count) {
    return (T*)resolve(Address(address), count * sizeof(T), current_device());
}

// A kernel's argument, with any address in it made one that the host can follow.
uint64_t translated(uint64_t word);
// The reverse, for an address that a kernel has stored.
Address tagged(const void* host);

void poison(char* start, size_t bytes);

// Tests read these through `emulator_counts`.
struct Counts {
    uint64_t launches, library_calls, uploads, downloads, largest_download, waits;
};
extern "C" Counts emulator_counts;

constexpr int SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_HANDLE = 400, NOT_READY = 600,
              NOT_SUPPORTED = 801;
