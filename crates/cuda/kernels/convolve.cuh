// The two ends of a convolution, whose middle is a matrix product. The patches are a contiguous array indexed by
// channel, tap, image and output position.
#include "window.cuh"

struct Images {
    char* start;
    Divisor count;
    u64 channels;
    i64 image_step, channel_step;
};

// A thread copies what one output position of one channel sees.
template <class T> struct Unfold {
    T* patches;
    Images images;
    Window window;

    void run() const {
        auto& [depth, height, width] = window;
        u64 channel = thread_index();
        i64 x = width.output.split(channel), y = height.output.split(channel), z = depth.output.split(channel);
        i64 image = images.count.split(channel);
        if (channel >= images.channels) return;
        u64 row = images.count.size * depth.output.size * height.output.size * width.output.size;
        T* out = patches + channel * (depth.kernel * height.kernel * width.kernel - 1) * row + thread_index();
        const char* plane = images.start + image * images.image_step + i64(channel) * images.channel_step;
        for (i64 i = 0; i < depth.kernel; i++) {
            for (i64 j = 0; j < height.kernel; j++) {
                for (i64 k = 0; k < width.kernel; k++, out += row) {
                    i64 d = depth.read_by(z, i), h = height.read_by(y, j), w = width.read_by(x, k);
                    bool is_inside = depth.is_inside(d) && height.is_inside(h) && width.is_inside(w);
                    *out = is_inside ? *pointer<T>(plane + d * depth.step + h * height.step + w * width.step) : T();
                }
            }
        }
    }
};

// The adjoint: a thread adds up the entries that one pixel went to, and its channel's bias if there is one.
template <class Out, class T> struct Refold {
    const T* patches;
    const char* bias;
    i64 bias_step;
    Images images;
    Window window;

    void run() const {
        auto& [depth, height, width] = window;
        u64 channel = thread_index();
        i64 w = width.input.split(channel), h = height.input.split(channel), d = depth.input.split(channel);
        i64 image = images.count.split(channel);
        if (channel >= images.channels) return;
        T total = bias ? load<Out, T>(bias + i64(channel) * bias_step) : T();
        for (i64 i = 0; i < depth.kernel; i++) {
            for (i64 j = 0; j < height.kernel; j++) {
                i64 z = depth.reader_of(d, i), y = height.reader_of(h, j);
                for (i64 k = 0; k < width.kernel && z >= 0 && y >= 0; k++) {
                    i64 x = width.reader_of(w, k),
                        tap = ((channel * depth.kernel + i) * height.kernel + j) * width.kernel + k;
                    u64 line = ((tap * images.count.size + image) * depth.output.size + z) * height.output.size + y;
                    if (x >= 0) total += patches[line * width.output.size + x];
                }
            }
        }
        char* plane = images.start + image * images.image_step + i64(channel) * images.channel_step;
        store<Out>(plane + d * depth.step + h * height.step + w * width.step, total);
    }
};
