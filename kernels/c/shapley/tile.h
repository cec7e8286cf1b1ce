// A tile of rows, one to a vector lane, and the side that each takes at a split.
// The file that includes this defines Real, and the vectors Reals, Mask and Codes with lanes of its size.
#pragma once
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

#include "explainer.h"

#define NEAR_ZERO ((double)1e-35f)

enum { TILE_BYTES = 512 };  // of one number for each row
enum {
    LANES = sizeof(Reals) / sizeof(Real),
    TILE_VECTORS = TILE_BYTES / sizeof(Reals),
    TILE = TILE_VECTORS * LANES
};
enum { ALWAYS_LEFT = -1, IN_NO_SET = INT32_MAX };  // in place of a category's code

// Aligned, so that no vector straddles two cache lines.
static void *allocate(size_t bytes) {
    return aligned_alloc(64, (bytes / 64 + 1) * 64);
}

static int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

FW_INLINE Reals all(Real x) {
    return x - (Reals){0};
}

FW_INLINE Reals pick(Mask mask, Reals yes, Reals no) {
    return (Reals)((Mask)no ^ (mask & ((Mask)yes ^ (Mask)no)));
}

static int32_t code_of(const FwExplainedForest *forest, double x) {
    bool is_code = x < IN_NO_SET && (forest->negative_fraction_is_code_zero ? x > -1 : x >= 0);
    return is_code ? (int32_t)x : IN_NO_SET;
}

// Fills n_vectors for each view, with numbers or with codes. Spare lanes repeat the last row.
static void read_tile(const FwExplainer *explainer, const double *rows, int n_rows, int n_vectors,
                      Reals *tile) {
    const FwExplainedForest *forest = &explainer->forest;
    for (int32_t i = 0; i < explainer->n_views; i++) {
        const View view = explainer->views[i];
        const bool missing_left = view.flags & MISSING_LEFT;
        Reals *numbers = tile + (size_t)i * n_vectors;
        Mask *codes = (Mask *)numbers;
        for (int row = 0; row < n_vectors * LANES; row++) {
            double x = rows[smaller(row, n_rows - 1) * forest->n_features + view.feature];
            bool is_missing = isnan(x) || (view.flags & ZERO_IS_MISSING && fabs(x) <= NEAR_ZERO);
            // No threshold is below minus infinity, and NaN fails every comparison.
            if (is_missing)
                x = missing_left ? -INFINITY : NAN;
            if (!(view.flags & CATEGORICAL))
                numbers[row / LANES][row % LANES] = (Real)x;
            else
                codes[row / LANES][row % LANES] =
                    is_missing && missing_left ? ALWAYS_LEFT : code_of(forest, x);
        }
    }
}

// The codes that go left at a categorical split.
typedef struct {
    const uint32_t *words;
    int32_t n_words;
} Set;

FW_INLINE Set set_of(const FwExplainer *explainer, const Split *split) {
    const int64_t *start = explainer->forest.set_start + split->node;
    return (Set){explainer->forest.set_words + start[0], (int32_t)(start[1] - start[0])};
}

FW_INLINE Mask in_set(Set set, Mask codes) {
    Mask is_listed = (codes >= 0) & (codes < 32 * set.n_words);
    Codes word = {0};
    if (set.n_words == 1)
        word += set.words[0];
    else if (set.n_words)
        for (int lane = 0; lane < LANES; lane++)
            word[lane] = set.words[(codes[lane] & is_listed[lane]) >> 5];
    Mask has_bit = (word >> ((Codes)codes & 31) & 1) != 0;
    return (is_listed & has_bit) | (codes < 0);
}
