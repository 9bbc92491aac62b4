// The stand-in for cuFFT, for transforms of rank 1.
#include <map>
#include <memory>

#include "libraries.h"

namespace {

enum Type { C2C = 0x29, R2C = 0x2a, C2R = 0x2c, Z2Z = 0x69, D2Z = 0x6a, Z2D = 0x6c };
constexpr int FORWARD = -1, INVERSE = 1;

struct Layout {
    long long length, stride, distance;

    size_t at(size_t lane, size_t point) const { return lane * distance + point * stride; }
};

struct Plan : Handle {
    bool allocates = true;
    int type = 0;
    long long len = 0, count = 0;
    Layout in, out;
    size_t work_bytes = 0;
    char* work = nullptr;
    // Queued transforms share this.
    std::shared_ptr<char> tables = std::make_shared<char>();
};

auto& plans = *new std::map<int, Plan>;

Plan& plan_of(int handle) {
    REQUIRE(plans.count(handle) && plans.at(handle).device == current_device());
    return plans.at(handle);
}

// Splits the points by their smallest prime factor. `roots` are those of unity for the whole length.
void fourier(c128* out, const c128* in, size_t len, const std::vector<c128>& roots) {
    if (len == 1) return void(*out = *in);
    size_t step = roots.size() / len, radix = 2;
    while (len % radix) radix++;
    size_t part = len / radix;
    for (size_t i = 0; i < radix; i++) fourier(out + i * part, in + i * step, part, roots);
    std::vector<c128> parts(out, out + len);
    for (size_t k = 0; k < len; k++) {
        out[k] = parts[k % part];
        for (size_t i = 1; i < radix; i++) out[k] += parts[i * part + k % part] * roots[i * k % len * step];
    }
}

template <class In, class Out> int execute(int handle, int type, In* input, Out* output, int sign) {
    LOCKED;
    const Plan& plan = plan_of(handle);
    plan.enter();
    REQUIRE(plan.type == type && (sign == FORWARD || sign == INVERSE) && !plan.allocates && (void*)input != output);
    // Real arrays too are aligned as complex ones.
    REQUIRE((uintptr_t(input) | uintptr_t(output)) % (2 * sizeof(Real<In>)) == 0);
    In* in = array(input, plan.in.at(plan.count - 1, plan.in.length - 1) + 1);
    Out* out = array(output, plan.out.at(plan.count - 1, plan.out.length - 1) + 1);
    enqueue([=, work = array(plan.work, plan.work_bytes)] {
        size_t len = plan.len;
        std::vector<c128> roots(len), signal(len), result(len);
        for (size_t k = 0; k < len; k++) roots[k] = std::polar(1.0, sign * 2 * M_PI * k / len);
        for (long long lane = 0; lane < plan.count; lane++) {
            for (long long k = 0; k < plan.in.length; k++) signal[k] = in[plan.in.at(lane, k)];
            if constexpr (!is_complex<Out>) {
                REQUIRE(signal[0].imag() == 0 && (len % 2 || signal[len / 2].imag() == 0));
                for (size_t k = plan.in.length; k < len; k++) signal[k] = std::conj(signal[len - k]);
                for (long long k = 0; k < plan.in.length; k++) destroy(in + plan.in.at(lane, k), 1);
            }
            fourier(result.data(), signal.data(), len, roots);
            for (long long k = 0; k < plan.out.length; k++) {
                if constexpr (is_complex<Out>)
                    out[plan.out.at(lane, k)] = Out(result[k]);
                else
                    out[plan.out.at(lane, k)] = result[k].real();
            }
        }
        destroy(work, plan.work_bytes);
    });
    return SUCCESS;
}

}  // namespace

extern "C" {

int cufftCreate(int* handle) {
    LOCKED;
    static int made;
    return plans[*handle = ++made], SUCCESS;
}

int cufftDestroy(int handle) {
    LOCKED;
    REQUIRE(plan_of(handle).tables.use_count() == 1);
    return plans.erase(handle), SUCCESS;
}

int cufftSetAutoAllocation(int handle, int allocates) {
    LOCKED;
    REQUIRE(plan_of(handle).type == 0);
    return plan_of(handle).allocates = allocates, SUCCESS;
}

int cufftMakePlanMany64(int handle, int rank, long long* lengths, long long* in_embed, long long in_stride,
                        long long in_distance, long long* out_embed, long long out_stride, long long out_distance,
                        int type, long long count, size_t* work_bytes) {
    LOCKED;
    Plan& plan = plan_of(handle);
    long long len = on_host(lengths), bins = len / 2 + 1;
    REQUIRE(plan.type == 0 && rank == 1 && len > 0 && count > 0 && !in_embed == !out_embed);
    // Without the embedded lengths, the strides and distances are ignored.
    auto layout = [](long long length, long long* embed, long long stride, long long distance) {
        REQUIRE(!embed || (on_host(embed) >= length && stride > 0 && distance > 0));
        return embed ? Layout{length, stride, distance} : Layout{length, 1, length};
    };
    plan.in = layout(type == C2R || type == Z2D ? bins : len, in_embed, in_stride, in_distance);
    plan.out = layout(type == R2C || type == D2Z ? bins : len, out_embed, out_stride, out_distance);
    plan.type = type, plan.len = len, plan.count = count;
    // Like the real library, it needs none for some lengths.
    return on_host(work_bytes) = plan.work_bytes = len & (len - 1) ? len + count : 0, SUCCESS;
}

int cufftSetStream(int handle, void* stream) {
    LOCKED;
    return plan_of(handle).stream = stream, SUCCESS;
}

int cufftSetWorkArea(int handle, char* work) {
    LOCKED;
    return plan_of(handle).work = work, SUCCESS;
}

int cufftExecC2C(int plan, c64* in, c64* out, int sign) { return execute(plan, C2C, in, out, sign); }
int cufftExecZ2Z(int plan, c128* in, c128* out, int sign) { return execute(plan, Z2Z, in, out, sign); }
int cufftExecR2C(int plan, float* in, c64* out) { return execute(plan, R2C, in, out, FORWARD); }
int cufftExecD2Z(int plan, double* in, c128* out) { return execute(plan, D2Z, in, out, FORWARD); }
int cufftExecC2R(int plan, c64* in, float* out) { return execute(plan, C2R, in, out, INVERSE); }
int cufftExecZ2D(int plan, c128* in, double* out) { return execute(plan, Z2D, in, out, INVERSE); }
}
