// The stand-in driver's streams, events and graphs. A stream runs only as far as something waits for it.
#include <algorithm>
#include <chrono>
#include <deque>
#include <memory>
#include <vector>

#include "emulator.h"

namespace {

constexpr int UNSUPPORTED_IN_CAPTURE = 900, INVALIDATED = 901, UNJOINED = 904, ISOLATION = 905, CAPTURED_EVENT = 907;
constexpr size_t QUEUE_LENGTH = 256;
constexpr unsigned NON_BLOCKING = 1, DISABLE_TIMING = 2, RELAXED = 2;

using Work = std::function<void()>;

struct Graph {
    int device;
    std::vector<Work> nodes;
};

struct Stream;

struct Capture {
    Graph graph;
    Stream* origin;
    bool is_spoilt = false;
};

struct Stream {
    int device;
    std::deque<Work> queue;
    uint64_t finished = 0;
    std::shared_ptr<Capture> capture;
    // The nodes of that capture that its next work follows.
    std::vector<bool> follows;

    uint64_t end() const { return finished + queue.size(); }

    void run_to(uint64_t position) {
        while (finished < position) {
            auto work = std::move(queue.front());
            queue.pop_front();
            finished++;
            work();
        }
    }

    void push(Work work) {
        if (capture) {
            capture->graph.nodes.push_back(std::move(work));
            follows.resize(capture->graph.nodes.size());
            follows.back() = true;
            return;
        }
        queue.push_back(std::move(work));
        if (queue.size() > QUEUE_LENGTH) run_to(finished + 1);
    }

    int refuse_in_capture() { return capture ? (capture->is_spoilt = true, UNSUPPORTED_IN_CAPTURE) : SUCCESS; }
};

using Clock = std::chrono::steady_clock;

struct Event {
    int device;
    bool timed;
    Stream* stream = nullptr;
    uint64_t position = 0;
    std::shared_ptr<Clock::time_point> time;
    std::shared_ptr<Capture> capture;
    std::vector<bool> follows;

    bool is_done() const { return !stream || stream->finished >= position; }
};

// Each device's legacy stream, and then the others. Nothing here is destroyed at exit, when the engine may free memory.
auto& streams = *new std::vector<Stream*>{new Stream{0}, new Stream{1}};

Stream& stream_on(int device, void* handle) {
    Stream* stream = uintptr_t(handle) <= 2 ? streams[device] : (Stream*)handle;
    REQUIRE(stream->device == device);
    return *stream;
}

Stream& stream_of(void* handle) { return stream_on(current_device(), handle); }

}  // namespace

void enqueue(Work work, void* stream) { stream_of(stream).push(std::move(work)); }

void enqueue_on(int device, void* stream, Work work) { stream_on(device, stream).push(std::move(work)); }

bool is_captured(void* stream) { return bool(stream_of(stream).capture); }

void finish(void* stream) {
    REQUIRE(!is_captured(stream));
    stream_of(stream).run_to(stream_of(stream).end());
}

extern "C" {

int cuCtxSynchronize() {
    LOCKED;
    emulator_counts.waits++;
    for (Stream* stream : streams) {
        if (stream->device != current_device()) continue;
        if (int refusal = stream->refuse_in_capture()) return refusal;
        stream->run_to(stream->end());
    }
    return SUCCESS;
}

int cuStreamCreate(Stream** stream, unsigned flags) {
    LOCKED;
    REQUIRE(flags == NON_BLOCKING);
    return *stream = streams.emplace_back(new Stream{current_device()}), SUCCESS;
}

int cuStreamCreateWithPriority(Stream** stream, unsigned flags, int) { return cuStreamCreate(stream, flags); }

int cuStreamSynchronize(void* handle) {
    LOCKED;
    if (int refusal = stream_of(handle).refuse_in_capture()) return refusal;
    return emulator_counts.waits++, finish(handle), SUCCESS;
}

// Each query lets one piece of work run, so that polling ends.
int cuStreamQuery(void* handle) {
    LOCKED;
    Stream& stream = stream_of(handle);
    if (int refusal = stream.refuse_in_capture()) return refusal;
    return stream.queue.empty() ? SUCCESS : (stream.run_to(stream.finished + 1), NOT_READY);
}

int cuEventCreate(Event** event, unsigned flags) {
    return *event = new Event{current_device(), !(flags & DISABLE_TIMING)}, SUCCESS;
}

int cuEventDestroy_v2(Event* event) { return delete event, SUCCESS; }

int cuEventRecord(Event* event, void* handle) {
    LOCKED;
    REQUIRE(event->device == current_device());
    Stream& stream = stream_of(handle);
    event->stream = &stream, event->capture = stream.capture, event->follows = stream.follows;
    if (stream.capture) return SUCCESS;
    event->time = std::make_shared<Clock::time_point>();
    stream.push([time = event->time] { *time = Clock::now(); });
    return event->position = stream.end(), SUCCESS;
}

int cuEventQuery(Event* event) {
    LOCKED;
    if (event->capture) return event->capture->is_spoilt = true, CAPTURED_EVENT;
    if (event->is_done()) return SUCCESS;
    return event->stream->run_to(event->stream->finished + 1), NOT_READY;
}

int cuEventSynchronize(Event* event) {
    LOCKED;
    if (event->capture) return event->capture->is_spoilt = true, CAPTURED_EVENT;
    if (event->stream) event->stream->run_to(event->position);
    return SUCCESS;
}

int cuEventElapsedTime_v2(float* milliseconds, Event* start, Event* end) {
    LOCKED;
    if (start->capture || end->capture) return CAPTURED_EVENT;
    if (!start->stream || !end->stream || !start->timed || !end->timed || start->device != end->device)
        return INVALID_HANDLE;
    if (!start->is_done() || !end->is_done()) return NOT_READY;
    return *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count(), SUCCESS;
}

int cuStreamWaitEvent(void* handle, Event* event, unsigned flags) {
    LOCKED;
    REQUIRE(flags == 0 && event->stream);
    Stream& stream = stream_of(handle);
    if (!event->capture && !stream.capture)
        return stream.push([earlier = event->stream, position = event->position] { earlier->run_to(position); }),
               SUCCESS;
    // Waiting for an event of a capture joins that, which the legacy stream cannot.
    if (!event->capture || !event->capture->origin || uintptr_t(handle) <= 2) return ISOLATION;
    stream.capture = event->capture;
    stream.follows.resize(std::max(stream.follows.size(), event->follows.size()));
    for (size_t node = 0; node < event->follows.size(); node++)
        stream.follows[node] = stream.follows[node] || event->follows[node];
    return SUCCESS;
}

int cuStreamIsCapturing(void* handle, int* status) {
    LOCKED;
    auto& capture = stream_of(handle).capture;
    return *status = !capture ? 0 : capture->is_spoilt ? 2 : 1, SUCCESS;
}

int cuStreamBeginCapture_v2(void* handle, unsigned mode) {
    LOCKED;
    Stream& stream = stream_of(handle);
    // In the other modes, allocating during a capture is an error.
    REQUIRE(uintptr_t(handle) > 2 && !stream.capture && mode == RELAXED);
    return stream.capture = std::make_shared<Capture>(Capture{{stream.device}, &stream}), SUCCESS;
}

int cuStreamEndCapture(void* handle, Graph** graph) {
    LOCKED;
    Stream& origin = stream_of(handle);
    auto capture = origin.capture;
    REQUIRE(capture && capture->origin == &origin);
    bool is_joined =
        size_t(std::count(origin.follows.begin(), origin.follows.end(), true)) == capture->graph.nodes.size();
    for (Stream* stream : streams)
        if (stream->capture == capture) stream->capture = nullptr, stream->follows.clear();
    capture->origin = nullptr;
    if (capture->is_spoilt || !is_joined) return capture->is_spoilt ? INVALIDATED : UNJOINED;
    return *graph = new Graph(capture->graph), SUCCESS;
}

int cuGraphInstantiateWithFlags(Graph** instance, Graph* graph, unsigned long long flags) {
    REQUIRE(flags == 0);
    return *instance = new Graph(*graph), SUCCESS;
}

int cuGraphDestroy(Graph* graph) { return delete graph, SUCCESS; }

int cuGraphExecDestroy(Graph* instance) { return delete instance, SUCCESS; }

int cuGraphLaunch(Graph* instance, void* handle) {
    LOCKED;
    REQUIRE(instance->device == current_device() && !is_captured(handle));
    emulator_counts.launches++;
    return enqueue(
               [nodes = instance->nodes] { std::for_each(nodes.begin(), nodes.end(), std::mem_fn(&Work::operator())); },
               handle),
           SUCCESS;
}
}
