// Scores of candidate splits. Each lane works alone and sums run in a fixed order, as in passes.c.
#include "histogram.h"
#include "lanes.h"

static void score(Candidates *candidates, int first, Bin total, double sigma2, double tau) {
    const double *restrict sum = candidates->sum, *restrict weight = candidates->weight;
    double *restrict scores = candidates->score, *restrict mass = candidates->mass;
    double ratio = tau / sigma2, scale = 0.5 * ratio / sigma2, all_sum = total[SUM], all_weight = total[WEIGHT];
    for (int i = first, count = candidates->count; i < count; i++) {
        // Subtracted histograms can leave a weight a rounding error below 0.
        double left = 1 + ratio * fabs(weight[i]), right = 1 + ratio * fabs(all_weight - weight[i]);
        double inverse = 1 / (left * right), rest = all_sum - sum[i];
        scores[i] = scale * (sum[i] * sum[i] * right + rest * rest * left) * inverse;
        mass[i] = sqrt(inverse);
    }
}

// exp(x) for x <= 0, to 1 part in 10^8.
FW_INLINE vf64 exponential(vf64 x) {
    vf64 power = larger(x, (vf64){0} - 400) * 1.4426950408889634, rounded = power + 0x1.8p52;
    vf64 r = (power - (rounded - 0x1.8p52)) * 0.6931471805599453, r2 = r * r;
    vf64 low = 1 + r + r2 * (1. / 2 + r * (1. / 6)), high = 1. / 24 + r * (1. / 120) + r2 * (1. / 720 + r * (1. / 5040));
    return (vf64)((vu64)(low + r2 * r2 * high) + ((vu64)rounded << 52));
}

static double exponentiate(Candidates *candidates, double floor, double *top) {
    enum { WAYS = 8 / LANES64 };
    int n_vectors = (candidates->count + 7) / 8 * WAYS;
    for (int i = candidates->count; i < n_vectors * LANES64; i++) candidates->score[i] = floor, candidates->mass[i] = 0;
    vf64 *scores = (vf64 *)candidates->score, *mass = (vf64 *)candidates->mass, best = (vf64){0} + floor, sum[WAYS] = {0};
    for (int i = 0; i < n_vectors; i++) best = larger(scores[i], best);
    for (int k = 0; k < LANES64; k++) floor = best[k] > floor ? best[k] : floor;
    for (int i = 0; i < n_vectors; i += WAYS)
        for (int k = 0; k < WAYS; k++) sum[k] += mass[i + k] *= exponential(scores[i + k] - floor);
    double total = 0;
    for (int k = 0; k < 8; k++) total += sum[k / LANES64][k % LANES64];
    *top = floor;
    return total;
}

const Scores FW_PER_ISA(scores_for) = {score, exponentiate};
