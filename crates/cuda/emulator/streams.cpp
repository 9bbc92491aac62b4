// The stand-in driver's devices, contexts, streams and events.
#include <pthread.h>

#include <chrono>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <memory>
#include <vector>

#include "emulator.h"

// Nothing here is destroyed at exit, when the engine may still free memory.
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

namespace {

constexpr int NOT_INITIALIZED = 3, INVALID_DEVICE = 101;
constexpr size_t QUEUE_LENGTH = 256;
constexpr unsigned NON_BLOCKING = 1, DISABLE_TIMING = 2;

struct Stream {
    int device;
    std::deque<std::function<void()>> queue;
    uint64_t finished = 0;

    uint64_t end() const { return finished + queue.size(); }

    void run_to(uint64_t position) {
        while (finished < position) {
            auto work = std::move(queue.front());
            queue.pop_front();
            finished++;
            work();
        }
    }

    void push(std::function<void()> work) {
        queue.push_back(std::move(work));
        if (queue.size() > QUEUE_LENGTH) run_to(finished + 1);
    }
};

using Clock = std::chrono::steady_clock;

struct Event {
    int device;
    bool timed;
    Stream* stream = nullptr;
    uint64_t position = 0;
    std::shared_ptr<Clock::time_point> time;

    bool is_done() const { return !stream || stream->finished >= position; }
};

// Each device's legacy stream, which is also its context, and then those that tests make.
auto& streams = *new std::vector<Stream*>{new Stream{0}, new Stream{1}};
thread_local Stream* current;
bool forked;

Stream& stream_of(void* handle) {
    Stream* stream = uintptr_t(handle) <= 2 ? streams[current_device()] : (Stream*)handle;
    REQUIRE(stream->device == current_device());
    return *stream;
}

}  // namespace

int current_device() {
    if (!current) fault("no context is current on this thread");
    return current->device;
}

void enqueue(std::function<void()> work, void* stream) { stream_of(stream).push(std::move(work)); }

void enqueue_on(int device, std::function<void()> work) { streams[device]->push(std::move(work)); }

void finish(int device) {
    emulator_counts.waits++;
    streams[device]->run_to(streams[device]->end());
}

extern "C" {

int cuInit(unsigned flags) {
    REQUIRE(flags == 0);
    return pthread_atfork(nullptr, nullptr, [] { forked = true; });
}

int cuDeviceGetCount(int* count) { return *count = DEVICES, SUCCESS; }

int cuDeviceGet(int* device, int index) { return *device = index, index < DEVICES ? SUCCESS : INVALID_DEVICE; }

int cuDeviceGetName(char* name, int room, int) { return snprintf(name, room, "Emulated GPU"), SUCCESS; }

int cuDeviceGetAttribute(int* value, int attribute, int) {
    switch (attribute) {
        case 16:
            return *value = 2, SUCCESS;  // multiprocessors: few, so that small tensors take the paths of large ones
        case 75:
            return *value = 9, SUCCESS;  // compute capability
        case 76:
            return *value = 0, SUCCESS;
        default:
            fault("attribute %d is not emulated", attribute);
    }
}

int cuDevicePrimaryCtxRetain(Stream** context, int device) { return *context = streams[device], SUCCESS; }

int cuCtxGetCurrent(Stream** context) { return *context = current, forked ? NOT_INITIALIZED : SUCCESS; }

int cuCtxSetCurrent(Stream* context) { return current = context, SUCCESS; }

int cuCtxSynchronize() {
    LOCKED;
    finish(current_device());
    for (Stream* stream : streams)
        if (stream->device == current_device()) stream->run_to(stream->end());
    return SUCCESS;
}

int cuStreamCreate(Stream** stream, unsigned flags) {
    LOCKED;
    REQUIRE(flags == NON_BLOCKING);
    return *stream = streams.emplace_back(new Stream{current_device()}), SUCCESS;
}

int cuStreamSynchronize(void* handle) {
    LOCKED;
    return stream_of(handle).run_to(stream_of(handle).end()), SUCCESS;
}

int cuEventCreate(Event** event, unsigned flags) {
    return *event = new Event{current_device(), !(flags & DISABLE_TIMING)}, SUCCESS;
}

int cuEventDestroy_v2(Event* event) { return delete event, SUCCESS; }

int cuEventRecord(Event* event, void* handle) {
    LOCKED;
    REQUIRE(event->device == current_device());
    event->stream = &stream_of(handle);
    event->time = std::make_shared<Clock::time_point>();
    event->stream->push([time = event->time] { *time = Clock::now(); });
    event->position = event->stream->end();
    return SUCCESS;
}

// Each query lets one piece of work run, so that polling ends.
int cuEventQuery(Event* event) {
    LOCKED;
    if (event->is_done()) return SUCCESS;
    return event->stream->run_to(event->stream->finished + 1), NOT_READY;
}

int cuEventSynchronize(Event* event) {
    LOCKED;
    if (event->stream) event->stream->run_to(event->position);
    return SUCCESS;
}

int cuEventElapsedTime_v2(float* milliseconds, Event* start, Event* end) {
    LOCKED;
    if (!start->stream || !end->stream || !start->timed || !end->timed || start->device != end->device)
        return INVALID_HANDLE;
    if (!start->is_done() || !end->is_done()) return NOT_READY;
    return *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count(), SUCCESS;
}

int cuStreamWaitEvent(void* handle, Event* event, unsigned flags) {
    LOCKED;
    REQUIRE(flags == 0 && event->stream);
    return enqueue([stream = event->stream, position = event->position] { stream->run_to(position); }, handle), SUCCESS;
}
}
