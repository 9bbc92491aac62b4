// Max pooling, with a thread for each result. The first of equal maxima wins, and any NaN beats what came before it.
#include "window.cuh"

// The places inside the input that a window covers on one axis.
struct Covered {
    i64 first, end, step;

    Covered(const WindowAxis& axis, i64 position) : first(axis.read_by(position, 0)), step(axis.dilation) {
        end = least<i64>(axis.read_by(position, axis.kernel - 1) + 1, axis.input.size);
        if (first < 0) first += (step - 1 - first) / step * step;
    }
};

// Each pixel holds `channels` contiguous values, which is 1 unless the layout is channels-last.
template <class Stored> struct MaxPool {
    using T = Computed<Stored>;

    const Stored* input;
    Stored* values;
    i64* indices;
    u64 images;
    Divisor channels;
    Window window;

    void run() const {
        auto& [depth, height, width] = window;
        u64 image = thread_index(), channel = channels.split(image);
        Covered across(width, width.output.split(image)), down(height, height.output.split(image));
        Covered deep(depth, depth.output.split(image));
        if (image >= images) return;
        const Stored* plane =
            input + image * depth.input.size * height.input.size * width.input.size * channels.size + channel;
        T best = lowest<T>();
        i64 index = -1;
        for (i64 d = deep.first; d < deep.end; d += deep.step) {
            for (i64 h = down.first; h < down.end; h += down.step) {
                for (i64 w = across.first; w < across.end; w += across.step) {
                    i64 pixel = (d * height.input.size + h) * width.input.size + w;
                    T value = cast<T>(plane[pixel * channels.size]);
                    if (index < 0 || value > best || is_nan(value)) best = value, index = pixel;
                }
            }
        }
        values[thread_index()] = cast<Stored>(best);
        if (indices) indices[thread_index()] = index;
    }
};
