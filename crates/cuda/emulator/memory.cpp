// The stand-in driver's memory and copies. Fresh and freed bytes are NaN in every floating-point type, and so are the
// margins of each block, which are checked when it is given back.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "emulator.h"

// Tests may lower this.
extern "C" size_t emulator_capacity;
size_t emulator_capacity = size_t(16) << 30;

namespace {

constexpr Address TAG = Address(0x5ade) << 48;
constexpr size_t MARGIN = 256;
// Beyond this only the ends of a block are poisoned, so that a vast one needs no real memory.
constexpr size_t POISONED = 32 << 20;

struct Block {
    int device;
    size_t capacity;
    // The bytes in use, or -1 if the engine keeps the block for later.
    ptrdiff_t extent;
    bool is_pooled;
    // The extent as far as the stream has run. A graph may never run.
    std::shared_ptr<ptrdiff_t> guarded = std::make_shared<ptrdiff_t>(-1);
};

struct Pool {
    int device;
    bool keeps_memory = false;
    size_t used = 0, reserved = 0, plain = 0;
};

auto& blocks = *new std::map<char*, Block>;
auto& page_locked = *new std::map<const char*, size_t>;
Pool pools[DEVICES] = {{0}, {1}};

char* host(Address address) { return (char*)(address ^ TAG); }

char poison_at(const char* place) { return uintptr_t(place) % 2 ? 0xff : 0xfb; }

// The block that holds `place`, or ends at it.
std::pair<char* const, Block>* block_at(char* place) {
    auto found = blocks.upper_bound(place);
    if (found == blocks.begin()) return nullptr;
    --found;
    return place <= found->first + found->second.capacity ? &*found : nullptr;
}

void check_margin(const char* start, size_t bytes) {
    for (const char* place = start; place < start + bytes; place++)
        if (*place != poison_at(place)) fault("a kernel wrote outside its block of memory");
}

bool is_page_locked(const void* start, size_t bytes) {
    auto found = page_locked.upper_bound((const char*)start);
    return found != page_locked.begin() && (--found, (const char*)start + bytes <= found->first + found->second);
}

int allocate(Address* address, size_t bytes, bool is_pooled) {
    Pool& pool = pools[current_device()];
    REQUIRE(bytes > 0);
    if (pool.used + pool.plain + bytes > emulator_capacity) return OUT_OF_MEMORY;
    char* start = (char*)aligned_alloc(MARGIN, (bytes / MARGIN + 3) * MARGIN);
    if (!start) return OUT_OF_MEMORY;
    poison(start, MARGIN);
    blocks[start + MARGIN] = {pool.device, bytes, ptrdiff_t(bytes), is_pooled};
    (is_pooled ? pool.used : pool.plain) += bytes;
    pool.reserved = std::max(pool.reserved, pool.used);
    return *address = tagged(start + MARGIN), SUCCESS;
}

// Gives the start of the host's allocation.
char* forget(Address address, bool is_pooled) {
    Block block = blocks.at(host(address));
    REQUIRE(block.device == current_device() && block.is_pooled == is_pooled);
    blocks.erase(host(address));
    (is_pooled ? pools[block.device].used : pools[block.device].plain) -= block.capacity;
    return host(address) - MARGIN;
}

void count_download(size_t bytes) {
    emulator_counts.downloads++;
    emulator_counts.largest_download = std::max<uint64_t>(emulator_counts.largest_download, bytes);
}

}  // namespace

void poison(char* start, size_t bytes) {
    for (char* place = start; place < start + std::min(bytes, POISONED); place++) *place = poison_at(place);
}

Address tagged(const void* place) { return Address(place) | TAG; }

char* resolve(Address address, size_t bytes, int device) {
    if (bytes == 0) return nullptr;
    auto* block = block_at(host(address));
    if (!block) fault("%#lx is not an address of device memory", address);
    if (block->second.device != device) fault("memory of device %d is used on device %d", block->second.device, device);
    ptrdiff_t end = host(address) - block->first + bytes;
    if (end > block->second.extent) fault("%td bytes of a block of %td are used", end, block->second.extent);
    return host(address);
}

uint64_t translated(uint64_t word) {
    auto* block = word >> 48 == TAG >> 48 ? block_at(host(word)) : nullptr;
    if (!block) return word;
    REQUIRE(block->second.device == current_device() && block->second.extent >= 0);
    return uint64_t(host(word));
}

extern "C" {

void emulator_set_extent(Address address, ptrdiff_t extent, void* stream) {
    LOCKED;
    char* start = host(address);
    Block& block = blocks.at(start);
    REQUIRE(extent <= ptrdiff_t(block.capacity) && (block.extent >= 0 || extent >= 0));
    block.extent = extent;
    enqueue_on(block.device, stream, [=, guarded = block.guarded] {
        ptrdiff_t old = std::exchange(*guarded, extent);
        if (extent >= 0) return poison(start, extent), poison(start + extent, MARGIN);
        if (old >= 0) check_margin(start - MARGIN, MARGIN), check_margin(start + old, MARGIN), poison(start, old);
    });
}

struct PoolProperties {
    int allocation_type, handle_types, location_type, device;
};

int cuMemPoolCreate(Pool** pool, const PoolProperties* properties) {
    REQUIRE(properties->allocation_type == 1 && properties->handle_types == 0 && properties->location_type == 1);
    if (!setting("EMULATOR_POOLS", 1)) return NOT_SUPPORTED;
    return *pool = &pools[properties->device], SUCCESS;
}

int cuMemPoolSetAttribute(Pool* pool, int attribute, const uint64_t* threshold) {
    REQUIRE(attribute == 4);
    return pool->keeps_memory = *threshold == UINT64_MAX, SUCCESS;
}

int cuMemPoolGetAttribute(Pool* pool, int attribute, uint64_t* reserved) {
    REQUIRE(attribute == 5);
    return *reserved = pool->keeps_memory ? pool->reserved : pool->used, SUCCESS;
}

int cuMemPoolTrimTo(Pool* pool, size_t kept) { return pool->reserved = std::max(pool->used, kept), SUCCESS; }

int cuMemGetInfo_v2(size_t* free, size_t* total) {
    Pool& pool = pools[current_device()];
    return *total = emulator_capacity, *free = *total - std::min(*total, pool.reserved + pool.plain), SUCCESS;
}

// In a capture these two would become nodes of the graph, which the engine does not want.
int cuMemAllocFromPoolAsync(Address* address, size_t bytes, Pool* pool, void* stream) {
    LOCKED;
    REQUIRE(pool->device == current_device() && !is_captured(stream));
    return allocate(address, bytes, true);
}

int cuMemFreeAsync(Address address, void* stream) {
    LOCKED;
    REQUIRE(!is_captured(stream));
    return enqueue([start = forget(address, true)] { free(start); }, stream), SUCCESS;
}

int cuMemAlloc_v2(Address* address, size_t bytes) {
    LOCKED;
    return allocate(address, bytes, false);
}

// It is not sure to wait for the work that uses the block.
int cuMemFree_v2(Address address) {
    LOCKED;
    return free(forget(address, false)), SUCCESS;
}

int cuPointerGetAttribute(int* device, int attribute, Address address) {
    LOCKED;
    REQUIRE(attribute == 9);
    auto* block = block_at(host(address));
    return block ? (*device = block->second.device, SUCCESS) : INVALID_VALUE;
}

int cuMemHostAlloc(char** start, size_t bytes, unsigned flags) {
    LOCKED;
    REQUIRE(flags == 1 && current_device() >= 0);
    *start = bytes > emulator_capacity ? nullptr : (char*)aligned_alloc(MARGIN, bytes);
    if (!*start) return OUT_OF_MEMORY;
    return poison(*start, page_locked[*start] = bytes), SUCCESS;
}

int cuMemFreeHost(char* start) {
    LOCKED;
    REQUIRE(page_locked.erase(start));
    return free(start), SUCCESS;
}

// Pageable bytes are read at once.
int cuMemcpyHtoDAsync_v2(Address to, const char* from, size_t bytes, void* stream) {
    LOCKED;
    char* target = resolve(to, bytes, current_device());
    emulator_counts.uploads++;
    if (is_page_locked(from, bytes)) return enqueue([=] { std::copy_n(from, bytes, target); }, stream), SUCCESS;
    REQUIRE(!is_captured(stream));
    return enqueue([=, staged = std::string(from, bytes)] { staged.copy(target, bytes); }, stream), SUCCESS;
}

int cuMemcpyDtoHAsync_v2(char* to, Address from, size_t bytes, void* stream) {
    LOCKED;
    REQUIRE(is_page_locked(to, bytes) || !is_captured(stream));
    count_download(bytes);
    return enqueue([=, from = resolve(from, bytes, current_device())] { std::copy_n(from, bytes, to); }, stream),
           SUCCESS;
}

int cuMemcpyDtoDAsync_v2(Address to, Address from, size_t bytes, void* stream) {
    LOCKED;
    REQUIRE(to + bytes <= from || from + bytes <= to);
    char *target = resolve(to, bytes, current_device()), *source = resolve(from, bytes, current_device());
    return enqueue([=] { std::copy_n(source, bytes, target); }, stream), SUCCESS;
}

// A context is the index of its device.
int cuMemcpyPeerAsync(Address to, const int* to_device, Address from, const int* from_device, size_t bytes,
                      void* stream) {
    LOCKED;
    char *target = resolve(to, bytes, *to_device), *source = resolve(from, bytes, *from_device);
    return enqueue([=] { std::copy_n(source, bytes, target); }, stream), SUCCESS;
}
}
