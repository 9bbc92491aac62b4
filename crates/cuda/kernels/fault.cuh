// Tells the host of an index that is out of range, without making it wait.
#pragma once
#include "element.cuh"

// In the host's memory. A site of 0 means that there has been none.
struct Fault {
    u64 site, dim, size, index;
};

struct Reporter {
    volatile Fault* first;
    u64 site, dim;

    void report(i64 index, i64 size) const {
        if (first->site) return;
        first->dim = dim, first->size = size, first->index = index;
        __threadfence_system();
        first->site = site;
    }
};
