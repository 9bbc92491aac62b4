// A row, column or other lane, as packets of WIDTH elements. If that is more than 1, they are contiguous and aligned.
#pragma once
#include "element.cuh"

template <class Stored, int WIDTH> struct Lane {
    const char* start;
    // From one packet to the next.
    i64 step;

    template <class T = Computed<Stored>> Packet<T, WIDTH> read(i64 at) const {
        Packet<Stored, WIDTH> stored = *pointer<Packet<Stored, WIDTH>>(start + at * step);
        Packet<T, WIDTH> values;
#pragma unroll
        for (int i = 0; i < WIDTH; i++) values.at[i] = cast<T>(stored.at[i]);
        return values;
    }

    // `element` is given each position within the packet.
    template <class Function> void write(i64 at, Function element) const {
        Packet<Stored, WIDTH> stored;
#pragma unroll
        for (int i = 0; i < WIDTH; i++) stored.at[i] = cast<Stored>(element(i));
        *pointer<Packet<Stored, WIDTH>>(start + at * step) = stored;
    }
};
