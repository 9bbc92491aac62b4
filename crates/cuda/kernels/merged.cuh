// Several launches as one. Their kernels are compiled after this file, and so see the block that each stands for.
#include "device.cuh"

__shared__ struct {
    unsigned x;
} block_stood_for;

inline unsigned own_block() { return blockIdx.x; }
#define blockIdx block_stood_for

#include "element.cuh"

// Every thread of the block must call this at once.
inline void stand_for(u32 block) {
    __syncthreads();
    if (threadIdx.x == 0) block_stood_for.x = block;
    __syncthreads();
}

// Independent launches of one kernel, whose blocks follow each other.
template <class Kernel, int ROOM> struct Abreast {
    u64 ends[ROOM];
    Kernel launches[ROOM];

    void run() const {
        u32 low = 0;
        for (u32 high = ROOM - 1; low < high;) {
            u32 middle = (low + high) / 2;
            if (ends[middle] > own_block())
                high = middle;
            else
                low = middle + 1;
        }
        stand_for(own_block() - (low ? ends[low - 1] : 0));
        launches[low].run();
    }
};

template <class Kernel> struct Turn {
    u64 blocks;
    Kernel kernel;

    void take() const {
#pragma unroll 1
        for (u32 block = 0; block < blocks; block++) stand_for(block), kernel.run();
    }
};

// Small launches that one block runs in order. Each sees what the earlier ones wrote.
template <class First, class... Rest> struct InTurn {
    Turn<First> first;
    InTurn<Rest...> rest;

    void run() const { first.take(), rest.run(); }
};

template <class Last> struct InTurn<Last> {
    Turn<Last> last;

    void run() const { last.take(); }
};
