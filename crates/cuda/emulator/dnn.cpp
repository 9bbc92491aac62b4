// The stand-in for cuDNN: convolutions, by their definition.
#include "libraries.h"

namespace {

enum DataType { FLOAT = 0, DOUBLE = 1, HALF = 2, BFLOAT16 = 9 };
enum Math { DEFAULT_MATH, TENSOR_OP_MATH, ALLOW_CONVERSION, FMA_MATH };
enum Unknown { INPUT, WEIGHT, OUTPUT };
constexpr int CROSS_CORRELATION = 1, NHWC = 1, PLAIN = 1;
constexpr size_t WORKSPACE_BYTES = 512;

// With three spatial dimensions, the first of which may have been added.
struct Tensor {
    int type, rank, sizes[5], strides[5];

    void set(int own_type, int own_rank, const int* own_sizes, const int* own_strides) {
        REQUIRE(own_rank == 4 || own_rank == 5);
        type = own_type, rank = own_rank, sizes[2] = strides[2] = 1;
        for (int dim = 0; dim < rank; dim++) {
            REQUIRE(own_sizes[dim] > 0 && own_strides[dim] > 0);
            int place = dim < 2 ? dim : dim + 5 - rank;
            sizes[place] = own_sizes[dim], strides[place] = own_strides[dim];
        }
    }

    size_t count() const { return size_t(sizes[0]) * sizes[1] * sizes[2] * sizes[3] * sizes[4]; }

    size_t at(int outer, int channel, const int* position) const {
        size_t offset = outer * strides[0] + channel * strides[1];
        for (int dim = 0; dim < 3; dim++) offset += position[dim] * strides[dim + 2];
        return offset;
    }

    // Visits the spatial positions.
    template <class Visit> void for_each(Visit visit) const {
        for (int at = 0; at < sizes[2] * sizes[3] * sizes[4]; at++) {
            int position[3] = {at / sizes[4] / sizes[3], at / sizes[4] % sizes[3], at % sizes[4]};
            visit(position);
        }
    }
};

struct Convolution {
    int rank, padding[3] = {}, stride[3] = {1, 1, 1}, dilation[3] = {1, 1, 1}, compute, groups = 1, math = DEFAULT_MATH;
};

struct Candidate {
    int algorithm, status;
    float time;
    size_t memory;
    int is_deterministic, math, reserved[3];
};

void check(const Convolution& c, const Tensor& x, const Tensor& w, const Tensor& y) {
    REQUIRE(x.type == w.type && y.type == w.type && c.compute == (w.type == DOUBLE ? DOUBLE : FLOAT));
    REQUIRE(x.rank == c.rank + 2 && w.rank == x.rank && y.rank == x.rank && x.sizes[0] == y.sizes[0]);
    REQUIRE(x.sizes[1] == w.sizes[1] * c.groups && y.sizes[1] == w.sizes[0] && w.sizes[0] % c.groups == 0);
    for (int dim = 0; dim < 3; dim++) {
        int reach = x.sizes[dim + 2] + 2 * c.padding[dim] - (w.sizes[dim + 2] - 1) * c.dilation[dim] - 1;
        REQUIRE(reach >= 0 && y.sizes[dim + 2] == 1 + reach / c.stride[dim]);
    }
}

// The best is not deterministic, and the next is a Fourier form, so the caller has to look further.
int search(const Convolution& c, const Tensor& x, const Tensor& w, const Tensor& y, int fourier, int room, int* count,
           Candidate* found) {
    check(c, x, w, y);
    REQUIRE(room >= 3);
    found[0] = {0, SUCCESS, 1, 0, false, c.math}, found[1] = {fourier, SUCCESS, 2, 0, true, c.math};
    found[2] = {PLAIN, SUCCESS, 3, WORKSPACE_BYTES, true, c.math};
    return *count = 3, SUCCESS;
}

template <class T>
void convolve_in(Unknown unknown, Convolution c, Tensor x, Tensor w, Tensor y, const void* const* addresses) {
    size_t counts[3] = {x.count(), w.count(), y.count()};
    T* operands[3];
    for (int i = 0; i < 3; i++)
        REQUIRE(uintptr_t(addresses[i]) % 16 == 0), operands[i] = array((const T*)addresses[i], counts[i]);
    // Only this kind of maths keeps a `float` whole.
    bool is_rounded = x.type == FLOAT && c.math != FMA_MATH;
    enqueue([=] {
        std::vector<double> sums(counts[unknown]);
        int per_group = y.sizes[1] / c.groups;
        for (int pair = 0; pair < y.sizes[0] * y.sizes[1] * w.sizes[1]; pair++) {
            int image = pair / w.sizes[1] / y.sizes[1], out = pair / w.sizes[1] % y.sizes[1], in = pair % w.sizes[1];
            y.for_each([&](const int* position) {
                w.for_each([&](const int* tap) {
                    int read[3];
                    for (int dim = 0; dim < 3; dim++) {
                        read[dim] = position[dim] * c.stride[dim] + tap[dim] * c.dilation[dim] - c.padding[dim];
                        if (read[dim] < 0 || read[dim] >= x.sizes[dim + 2]) return;
                    }
                    size_t places[3] = {x.at(image, out / per_group * w.sizes[1] + in, read), w.at(out, in, tap),
                                        y.at(image, out, position)};
                    auto factor = [&](int i) {
                        return is_rounded ? to_tf32(operands[i][places[i]]) : double(operands[i][places[i]]);
                    };
                    sums.at(places[unknown]) += factor((unknown + 1) % 3) * factor((unknown + 2) % 3);
                });
            });
        }
        for (size_t i = 0; i < sums.size(); i++) operands[unknown][i] = T(sums[i]);
    });
}

int convolve(Handle* handle, Unknown unknown, const void* alpha, const void* beta, const Convolution& c, int algorithm,
             const char* workspace, size_t bytes, const Tensor& x, const Tensor& w, const Tensor& y,
             std::initializer_list<const void*> addresses) {
    LOCKED;
    handle->enter();
    check(c, x, w, y);
    auto factor = [&](const void* at) {
        return x.type == DOUBLE ? on_host((const double*)at) : on_host((const float*)at);
    };
    REQUIRE(algorithm == PLAIN && bytes >= WORKSPACE_BYTES && array(workspace, bytes) && factor(alpha) == 1 &&
            factor(beta) == 0);
    auto run = x.type == FLOAT    ? convolve_in<float>
               : x.type == DOUBLE ? convolve_in<double>
               : x.type == HALF   ? convolve_in<_Float16>
                                  : convolve_in<BFloat16>;
    return run(unknown, c, x, w, y, addresses.begin()), SUCCESS;
}

}  // namespace

extern "C" {

size_t cudnnGetVersion() { return 91300; }
size_t cudnnGetCudartVersion() { return setting("EMULATOR_CUDNN", 0); }
int cudnnCreate(Handle** handle) { return *handle = new Handle, SUCCESS; }
int cudnnSetStream(Handle* handle, void* stream) { return handle->stream = stream, SUCCESS; }

#define DESCRIPTOR(Name, Type) \
    int cudnnCreate##Name##Descriptor(Type** own) { return *own = new Type, SUCCESS; } \
    int cudnnDestroy##Name##Descriptor(Type* own) { return delete own, SUCCESS; }
DESCRIPTOR(Tensor, Tensor)
DESCRIPTOR(Filter, Tensor)
DESCRIPTOR(Convolution, Convolution)

int cudnnSetTensorNdDescriptor(Tensor* own, int type, int rank, const int* sizes, const int* strides) {
    return own->set(type, rank, sizes, strides), SUCCESS;
}

int cudnnSetFilterNdDescriptor(Tensor* own, int type, int format, int rank, const int* sizes) {
    int strides[5], step = format == NHWC ? sizes[1] : 1;
    for (int dim = rank - 1; dim >= 2; dim--) strides[dim] = step, step *= sizes[dim];
    strides[1] = format == NHWC ? 1 : step, strides[0] = format == NHWC ? step : step * sizes[1];
    return own->set(type, rank, sizes, strides), SUCCESS;
}

int cudnnSetConvolutionNdDescriptor(Convolution* own, int rank, const int* padding, const int* stride,
                                    const int* dilation, int mode, int compute) {
    REQUIRE((rank == 2 || rank == 3) && mode == CROSS_CORRELATION);
    own->rank = rank, own->compute = compute;
    std::copy_n(padding, rank, own->padding + 3 - rank), std::copy_n(stride, rank, own->stride + 3 - rank);
    return std::copy_n(dilation, rank, own->dilation + 3 - rank), SUCCESS;
}

int cudnnSetConvolutionGroupCount(Convolution* own, int groups) { return own->groups = groups, SUCCESS; }
int cudnnSetConvolutionMathType(Convolution* own, int math) { return own->math = math, SUCCESS; }

int cudnnGetConvolutionForwardAlgorithm_v7(Handle*, Tensor* x, Tensor* w, Convolution* c, Tensor* y, int room,
                                           int* count, Candidate* found) {
    return search(*c, *x, *w, *y, 4, room, count, found);
}

int cudnnGetConvolutionBackwardDataAlgorithm_v7(Handle*, Tensor* w, Tensor* y, Convolution* c, Tensor* x, int room,
                                                int* count, Candidate* found) {
    return search(*c, *x, *w, *y, 2, room, count, found);
}

int cudnnGetConvolutionBackwardFilterAlgorithm_v7(Handle*, Tensor* x, Tensor* y, Convolution* c, Tensor* w, int room,
                                                  int* count, Candidate* found) {
    return search(*c, *x, *w, *y, 2, room, count, found);
}

int cudnnConvolutionForward(Handle* handle, void* alpha, Tensor* x, void* X, Tensor* w, void* W, Convolution* c,
                            int algorithm, char* workspace, size_t bytes, void* beta, Tensor* y, void* Y) {
    return convolve(handle, OUTPUT, alpha, beta, *c, algorithm, workspace, bytes, *x, *w, *y, {X, W, Y});
}

int cudnnConvolutionBackwardData(Handle* handle, void* alpha, Tensor* w, void* W, Tensor* y, void* Y, Convolution* c,
                                 int algorithm, char* workspace, size_t bytes, void* beta, Tensor* x, void* X) {
    return convolve(handle, INPUT, alpha, beta, *c, algorithm, workspace, bytes, *x, *w, *y, {X, W, Y});
}

int cudnnConvolutionBackwardFilter(Handle* handle, void* alpha, Tensor* x, void* X, Tensor* y, void* Y, Convolution* c,
                                   int algorithm, char* workspace, size_t bytes, void* beta, Tensor* w, void* W) {
    return convolve(handle, WEIGHT, alpha, beta, *c, algorithm, workspace, bytes, *x, *w, *y, {X, W, Y});
}
}
