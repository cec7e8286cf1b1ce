// From raw scores to predictions. A float32 forest's steps are made in double and then rounded.
// workbench/codegen/emit_link.py writes the same steps into exported code.
#include <math.h>

#include "predictor.h"

static double rounded(const FwForest *f, double x) {
    return f->double_sums ? x : (float)x;
}

static double normal_cdf(double x) {
    return 0.5 * erfc(-x * 0.70710678118654752440);
}

// log(1 + exp(m)), arranged so that exp never overflows.
static double softplus(double m) {
    return m > 0 ? m + log1p(exp(-m)) : log1p(exp(m));
}

static double sigmoid(const FwForest *f, double m) {
    // XGBoost caps the exponent, which float32 could not hold. A NaN passes through.
    double exponent = !f->double_sums && m < -88.7f ? 88.7f : -m;
    return 1 / rounded(f, 1 + rounded(f, exp(exponent)));
}

static double link_one(const FwForest *f, double m) {
    switch (f->link) {
    case FW_EXP:
        return exp(m);
    case FW_SIGMOID:
        return sigmoid(f, m);
    case FW_SOFTPLUS:
        return softplus(m);
    case FW_SIGNED_SQUARE:
        return m * fabs(m);
    case FW_STEP:
        return m > 0;
    case FW_PROBIT:
        return normal_cdf(m);
    case FW_ISOLATION:
        return -exp2(-m);
    case FW_NONNEGATIVE:
        return m < 0 ? 0 : m;
    default:
        return m;
    }
}

static void softmax(const FwForest *f, double *m) {
    double largest = m[0];
    for (int64_t k = 1; k < f->n_outputs; k++)
        largest = m[k] > largest ? m[k] : largest;
    double sum = 0;
    for (int64_t k = 0; k < f->n_outputs; k++) {
        m[k] = rounded(f, exp(rounded(f, m[k] - largest)));
        sum += m[k];
    }
    for (int64_t k = 0; k < f->n_outputs; k++)
        m[k] /= rounded(f, sum);
}

// By insertion, since a row of quantiles is short and nearly in order.
static void sort_scores(const FwForest *f, double *m) {
    for (int64_t k = 1; k < f->n_outputs; k++) {
        double score = m[k];
        int64_t place = k;
        for (; place > 0 && m[place - 1] > score; place--)
            m[place] = m[place - 1];
        m[place] = score;
    }
}

// Each score after the first becomes a step up from the prediction before it, so expectiles never cross.
static void rising_softplus(const FwForest *f, double *m) {
    for (int64_t k = 1; k < f->n_outputs; k++) {
        double step = rounded(f, rounded(f, 1e-6) + rounded(f, softplus(m[k])));
        m[k] = rounded(f, m[k - 1] + step);
    }
}

// Score k gives the chance of passing class k, once it is reached. The two arrays may overlap.
static void sequential_probit(const FwForest *f, const double *scores, double *out) {
    for (int64_t k = f->n_outputs; k--;)
        out[k] = scores[k];
    double reached = 1;
    for (int64_t k = 0; k < f->n_outputs; k++) {
        double m = out[k];
        out[k] = reached * normal_cdf(-m);
        reached *= normal_cdf(m);
    }
    out[f->n_outputs] = reached;
}

int64_t linked_width(const FwForest *f) {
    return f->n_outputs + (f->link == FW_PROBIT && f->n_outputs > 1);
}

// In place: `scores` has room for rows of linked_width.
void apply_link(const FwForest *f, double *scores, int64_t n_rows) {
    int64_t k = f->n_outputs;
    if (f->link_divisor != 1 || f->link_scale != 1) {
        double scale = rounded(f, f->link_scale);
        double divisor = rounded(f, f->link_divisor);
        for (int64_t i = 0; i < n_rows * k; i++)
            scores[i] = rounded(f, scale * rounded(f, scores[i] / divisor));
    }
    static void (*const link_row[FW_N_LINKS])(const FwForest *, double *) = {
        [FW_SOFTMAX] = softmax, [FW_SORTED] = sort_scores, [FW_RISING_SOFTPLUS] = rising_softplus};
    if (link_row[f->link])
        for (int64_t row = 0; row < n_rows; row++)
            link_row[f->link](f, scores + row * k);
    else if (linked_width(f) > k)
        for (int64_t row = n_rows; row--;)
            sequential_probit(f, scores + row * k, scores + row * (k + 1));
    else if (f->link != FW_IDENTITY)
        for (int64_t i = 0; i < n_rows * k; i++)
            scores[i] = link_one(f, scores[i]);
}
