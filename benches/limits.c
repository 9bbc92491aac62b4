// The machine's limits, for docs/performance.md: a register-only FMA loop, a plain threaded add, and reading memory.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#ifdef __AVX512F__
typedef float Vector __attribute__((vector_size(64)));
#else
typedef float Vector __attribute__((vector_size(32)));
#endif

enum { CHAINS = 12, STEPS = 1 << 21, ROUNDS = 100, HUGE_PAGE = 2 << 20 };

static volatile float opaque = 0.5f;

static void multiply_add(void) {
    Vector factor = opaque + (Vector){0}, sums[CHAINS];
    for (int i = 0; i < CHAINS; i++) sums[i] = factor + (float)i;
    for (int step = 0; step < STEPS; step++)
#pragma GCC unroll 12
        for (int i = 0; i < CHAINS; i++) sums[i] = sums[i] * factor + factor;
    for (int i = 0; i < CHAINS; i++)
        if (sums[i][0] < 0) opaque = 0;
}

static double best_add(long count) {
    float* x = aligned_alloc(HUGE_PAGE, 3 * count * sizeof(float));
    madvise(x, 3 * count * sizeof(float), MADV_HUGEPAGE);
    for (long i = 0; i < 3 * count; i++) x[i] = opaque;
    double best = 1e9;
    for (int round = 0; round < ROUNDS; round++) {
        double start = omp_get_wtime();
#pragma omp parallel for simd
        for (long i = 0; i < count; i++) x[2 * count + i] = x[i] + x[count + i];
        if (omp_get_wtime() - start < best) best = omp_get_wtime() - start;
    }
    free(x);
    return best;
}

// Each thread reads several streams, which keeps more requests in flight than one does.
static double best_read_rate(void) {
    enum { STREAMS = 4, BYTES = 1 << 29, LENGTH = BYTES / STREAMS / sizeof(Vector) + 72 };
    Vector* x = aligned_alloc(HUGE_PAGE, BYTES + HUGE_PAGE);
    madvise(x, BYTES + HUGE_PAGE, MADV_HUGEPAGE);
    for (long i = 0; i < STREAMS * LENGTH; i++) x[i] = opaque + (Vector){0};
    double best = 1e9;
    for (int round = 0; round < ROUNDS / 5; round++) {
        double start = omp_get_wtime();
#pragma omp parallel
        {
            Vector sums[STREAMS] = {0};
#pragma omp for
            for (long i = 0; i < LENGTH; i++)
                for (int stream = 0; stream < STREAMS; stream++) sums[stream] += x[stream * LENGTH + i];
            for (int stream = 0; stream < STREAMS; stream++)
                for (unsigned lane = 0; lane < sizeof(Vector) / sizeof(float); lane++)
                    if (sums[stream][lane] < 0) opaque = 0;
        }
        if (omp_get_wtime() - start < best) best = omp_get_wtime() - start;
    }
    free(x);
    return STREAMS * LENGTH * sizeof(Vector) / best;
}

int main(void) {
    double best = 1e9;
    for (int round = 0; round < ROUNDS; round++) {
        double start = omp_get_wtime();
#pragma omp parallel
        multiply_add();
        if (omp_get_wtime() - start < best) best = omp_get_wtime() - start;
    }
    double operations = 2.0 * CHAINS * STEPS * omp_get_max_threads() * sizeof(Vector) / sizeof(float);
    printf("FMA peak %.0f GFLOP/s\n", operations / best / 1e9);
    printf("read %.0f GB/s\n", best_read_rate() / 1e9);
    printf("add 1M %.0f us\nadd 16M %.0f us\n", best_add(1 << 20) * 1e6, best_add(1 << 24) * 1e6);
}
