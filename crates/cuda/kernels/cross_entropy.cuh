// The cross-entropy of scores against a class. A team takes one sample, and stores no log-probability.
#include "exponentials.cuh"
#include "fault.cuh"
#include "lane.cuh"
#include "loops.cuh"
#include "teams.cuh"

template <class T> struct Targets {
    const i64* labels;
    const T* weights;
    i64 classes, ignored;

    // A label that is no class counts as ignored, once it has been reported.
    bool counts(i64 label) const { return label != ignored && u64(label) < u64(classes); }
    double weight(i64 label) const { return !counts(label) ? 0 : weights ? weights[label] : 1; }
};

// What each sample adds to the divisor of a mean.
template <class T> struct Shares {
    double* shares;
    u64 count;
    Targets<T> targets;

    void run() const {
        if (thread_index() < count) shares[thread_index()] = targets.weight(targets.labels[thread_index()]);
    }
};

// The operands that have a lane of classes for each sample, and where that sample is among all.
template <int DEPTH> struct Samples {
    enum { SCORES, OTHER, POSITION };

    const char* operands[2];
    i64 steps[2];
    Teams teams;
    // In packets.
    u64 length;
    Loops<DEPTH, 3> lanes;
};

// The other operand, if there is one, gets a copy of the scores.
template <int WIDTH, int DEPTH, class Stored> struct CrossEntropy {
    using T = Computed<Stored>;
    using Fold = Exponentials<T>;

    Samples<DEPTH> samples;
    Targets<T> targets;
    // The greatest score and the logarithm of the sum of exponentials from there, if they are wanted.
    T* statistics;
    // One of these is null. The terms of a sum are each sample's loss and its weight.
    Stored* losses;
    c128* terms;
    Reporter reporter;

    void run() const {
        auto& [operands, steps, teams, length, lanes] = samples;
        bool exists = teams.team() < lanes.steps;
        auto offsets = lanes.at(teams.team());
        Lane<Stored, WIDTH> scores = {operands[0] + offsets.of[0], steps[0]},
                            copy = {operands[1] + offsets.of[1], steps[1]};
        auto total = Fold::empty();
#pragma unroll 2
        for (u64 i = teams.member(); exists && i < length; i += teams.size) {
            auto x = scores.read(i);
            total = Fold::merge(total, Fold::lift(x));
            if (operands[1]) copy.write(i, [&](int at) { return x.at[at]; });
        }
        total = teams.template fold<Fold>(total);
        if (!exists || teams.member() > 0) return;

        i64 sample = offsets.of[samples.POSITION], label = targets.labels[sample];
        double logarithm = total.logarithm(), weight = targets.weight(label), loss = 0;
        if (targets.counts(label))
            loss = weight * (logarithm - (double(load<Stored>(scores.start + label * (steps[0] / WIDTH))) - total.top));
        else if (label != targets.ignored)
            reporter.report(label, targets.classes);
        if (statistics) statistics[2 * sample] = total.top, statistics[2 * sample + 1] = logarithm;
        if (losses)
            losses[sample] = cast<Stored>(loss);
        else
            terms[sample] = {loss, weight};
    }
};

// The other operand gets the gradient of the scores.
template <int WIDTH, int DEPTH, class Stored> struct CrossEntropyBackward {
    using T = Computed<Stored>;

    Samples<DEPTH> samples;
    Targets<T> targets;
    const T* statistics;
    // Of each loss, or with a step of 0 of their sum.
    const Stored* grads;
    u64 grad_step;
    // Of a mean, or null.
    const double* divisor;

    void run() const {
        auto& [operands, steps, teams, length, lanes] = samples;
        if (teams.team() >= lanes.steps) return;
        auto offsets = lanes.at(teams.team());
        i64 sample = offsets.of[samples.POSITION], label = targets.labels[sample];
        T factor = cast<double>(grads[sample * grad_step]) * targets.weight(label) / (divisor ? *divisor : 1);
        T top = statistics[2 * sample], logarithm = statistics[2 * sample + 1];
        Lane<Stored, WIDTH> scores = {operands[0] + offsets.of[0], steps[0]},
                            out = {operands[1] + offsets.of[1], steps[1]};
#pragma unroll 2
        for (u64 i = teams.member(); i < length; i += teams.size) {
            auto x = scores.read(i);
            out.write(i, [&](int at) {
                T slope = exp(x.at[at] - top - logarithm) * factor - (i64(i * WIDTH + at) == label ? factor : T(0));
                return targets.counts(label) ? slope : T(0);
            });
        }
    }
};
