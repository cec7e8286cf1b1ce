// Explains a made-up tree on every instruction set and in both precisions, and prints the number of rows
// explained and of those that are wrong: unlike the portable kernel's, or not adding up to the row's leaf.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "shapley/shapley.h"

enum { SPLITS = 127, NODES = 2 * SPLITS + 1, FEATURES = 6, ROWS = 133, OTHERS = 101, CATEGORICAL = 4 };

static int64_t start[] = {0, NODES}, set_start[NODES + 1], value_start;
static int32_t feature[NODES], left[NODES], right[NODES], zero;
static uint32_t set_words[2 * NODES];
static uint8_t flags[NODES];
static double threshold[NODES], count[NODES], values[NODES], X[ROWS][FEATURES];

// A complete tree. Feature 0 is split by sets of 64 codes.
static void grow(void) {
    for (int node = 0; node < NODES; node++) {
        int is_split = node < SPLITS;
        feature[node] = is_split ? rand() % FEATURES : -1;
        left[node] = is_split ? 2 * node + 1 : node - SPLITS;
        right[node] = is_split ? 2 * node + 2 : -1;
        threshold[node] = rand() % 64;
        flags[node] = rand() % 2 | (feature[node] == 0 ? CATEGORICAL : 0);
        set_start[node + 1] = 2 * (node + 1);
        set_words[2 * node] = (uint32_t)rand();
        set_words[2 * node + 1] = (uint32_t)rand();
        count[node] = rand() % 10;
        values[node] = rand() / (double)RAND_MAX;
    }
    for (int row = 0; row < ROWS; row++)
        for (int j = 0; j < FEATURES; j++)
            X[row][j] = rand() % 8 ? rand() % 64 : NAN;
}

static double descend(const double *row) {
    int node = 0;
    while (feature[node] >= 0) {
        double x = row[feature[node]];
        int goes_left = isnan(x) ? flags[node] & 1 : x <= threshold[node];
        if (!isnan(x) && flags[node] & CATEGORICAL)
            goes_left = set_words[2 * node + (int)x / 32] >> (int)x % 32 & 1;
        node = goes_left ? left[node] : right[node];
    }
    return values[left[node]];
}

typedef struct {
    double mean, parts[ROWS][FEATURES];
    double background_total, against_background[ROWS][FEATURES];
} Answers;

// As a posterior of equal draws, the tree must give each of them its own values.
static int count_wrong_draws(FwForest forest, FwIsa isa, double parts[ROWS][FEATURES]) {
    enum { DRAWS = 11 };
    static int32_t tree_shape[DRAWS];
    static int64_t value_starts[DRAWS];
    double found[DRAWS][ROWS][FEATURES] = {0};
    forest.n_draws = DRAWS;
    forest.tree_shape = tree_shape;
    forest.value_start = value_starts;
    FwQuestion question = {X[0],
                           .n_rows = ROWS,
                           .out = found[0][0],
                           .draw_stride = ROWS * FEATURES,
                           .row_stride = FEATURES,
                           .feature_stride = 1};
    FwExplainer *explainer;
    if (fw_prepare_explainer(&forest, isa, 0, &explainer))
        return ROWS;
    int n_wrong = fw_explain(explainer, &question);
    fw_release_explainer(explainer);
    for (int draw = 0; draw < DRAWS; draw++)
        for (int row = 0; row < ROWS; row++)
            for (int j = 0; j < FEATURES; j++)
                n_wrong += !(fabs(found[draw][row][j] - parts[row][j]) < 1e-13);
    return n_wrong;
}

static int count_wrong(FwIsa isa, int single_precision) {
    FwForest forest = {
        1,     1,         FEATURES,  1,     1,     start,        feature, threshold,    left,          right,
        flags, set_start, set_words, &zero, &zero, &value_start, values,  .n_draws = 1, .count = count};
    static Answers portable[2];
    Answers found = {0};
    FwExplainer *explainer;
    FwQuestion question = {X[0], .n_rows = ROWS, .out = found.parts[0], .row_stride = FEATURES,
                           .feature_stride = 1};
    if (fw_prepare_explainer(&forest, isa, single_precision, &explainer))
        return ROWS;
    int status = fw_explain(explainer, &question);
    question.background = X[0];
    question.n_background = OTHERS;
    question.totals = &found.background_total;
    question.out = found.against_background[0];
    status |= fw_explain(explainer, &question);
    fw_add_means(explainer, &found.mean);
    fw_release_explainer(explainer);
    if (isa == FW_PORTABLE)
        portable[single_precision] = found;
    if (status || memcmp(&found, &portable[single_precision], sizeof found))
        return ROWS;
    int n_wrong = single_precision ? 0 : count_wrong_draws(forest, isa, found.parts);
    for (int row = 0; row < ROWS; row++) {
        double sum = found.mean, pairs_sum = found.background_total;
        for (int j = 0; j < FEATURES; j++) {
            sum += found.parts[row][j];
            pairs_sum += found.against_background[row][j];
        }
        n_wrong += !(fabs(pairs_sum / OTHERS - descend(X[row])) < 1e-13);
        n_wrong += !(fabs(sum - descend(X[row])) < (single_precision ? 1e-5 : 1e-13));
    }
    return n_wrong;
}

int main(void) {
    grow();
    int n_rows = 0, n_wrong = 0;
    for (FwIsa isa = FW_PORTABLE; isa <= FW_NEON; isa++)
        for (int single = 0; single < 2 && fw_isa_usable(isa); single++) {
            n_rows += ROWS;
            n_wrong += count_wrong(isa, single);
        }
    printf("%d %d\n", n_rows, n_wrong);
}
