// A kernel that slides over the depth, height and width of an image.
#pragma once
#include "loops.cuh"

// Tap t of output position o reads input position o * stride + t * dilation - padding, if there is one.
struct WindowAxis {
    Divisor input, output, stride;
    i64 kernel, padding, dilation;
    // Between neighbours of the input, in bytes.
    i64 step;

    i64 read_by(i64 position, i64 tap) const { return position * i64(stride.size) + tap * dilation - padding; }
    bool is_inside(i64 place) const { return u64(place) < input.size; }

    // The output position whose `tap` reads `place`, or -1.
    i64 reader_of(i64 place, i64 tap) const {
        i64 start = place + padding - tap * dilation;
        u64 position = start;
        return start >= 0 && stride.split(position) == 0 && position < output.size ? i64(position) : -1;
    }
};

struct Window {
    WindowAxis depth, height, width;
};
