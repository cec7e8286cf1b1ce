// What both Shapley kernels do with a tile of rows, one to a vector lane: read it, find the side that each
// row takes at a split, and take it through every tree.
#pragma once
#include <math.h>
#include <stdbool.h>

#include "explainer.h"
#include "vector.h"

#ifdef IN_FLOATS
typedef float Real;
typedef uint32_t Code;
typedef vi32 Mask;
#else
typedef double Real;
typedef uint64_t Code;
typedef vi64 Mask;
#endif
typedef Real Reals VECTOR;
typedef Code Codes VECTOR;

#ifndef DRAWS_AT_ONCE
#define DRAWS_AT_ONCE 1
#endif
enum { TILE_BYTES = DRAWS_AT_ONCE > 1 ? 32768 : 1024 };  // at most, of one number for each row and draw
enum {
    LANES = sizeof(Reals) / sizeof(Real),
    TILE_VECTORS = TILE_BYTES / sizeof(Reals),
    TILE = TILE_VECTORS * LANES
};
enum { ALWAYS_LEFT = -1, IN_NO_SET = INT32_MAX };  // in place of a category's code

FW_INLINE Reals all(Real x) {
    return x - (Reals){0};
}

FW_INLINE Reals pick(Mask mask, Reals yes, Reals no) {
    return (Reals)((Mask)no ^ (mask & ((Mask)yes ^ (Mask)no)));
}

// Fills n_vectors for each view, with numbers or with codes. Spare lanes repeat the last row.
static void read_tile(const FwExplainer *explainer, const double *rows, int n_rows, int n_vectors,
                      Reals *tile) {
    const FwForest *forest = &explainer->forest;
    for (int32_t i = 0; i < explainer->n_views; i++) {
        const View view = explainer->views[i];
        const bool missing_left = view.flags & FW_MISSING_LEFT;
        Reals *numbers = tile + (size_t)i * n_vectors;
        Mask *codes = (Mask *)numbers;
        for (int row = 0; row < n_vectors * LANES; row++) {
            double x = rows[at_most(n_rows - 1, row) * forest->n_features + view.feature];
            bool is_missing = isnan(x) || (view.flags & FW_ZERO_IS_MISSING && fabs(x) <= NEAR_ZERO);
            // No threshold is below minus infinity, and NaN fails every comparison.
            if (is_missing)
                x = missing_left ? -INFINITY : NAN;
            if (!(view.flags & FW_CATEGORICAL))
                numbers[row / LANES][row % LANES] = (Real)x;
            else if (is_code(forest, x))
                codes[row / LANES][row % LANES] = (int32_t)x;
            else
                codes[row / LANES][row % LANES] = is_missing && missing_left ? ALWAYS_LEFT : IN_NO_SET;
        }
    }
}

// Whether a code goes left, given the word of the set that it falls in.
FW_INLINE Mask has_code(Codes word, Mask code, int32_t n_codes) {
    Mask bit_on_top = (Mask)(word << (8 * sizeof(Real) - 1 - ((Codes)code & 31)));
    return ((bit_on_top & (code < n_codes)) | code) < 0;
}

// Marks the rows that go left at a categorical split.
FW_INLINE void test_codes(const FwExplainer *explainer, const Split *split, const Mask *codes, int n_vectors,
                          Mask *goes_left) {
    const int64_t *start = explainer->forest.set_start + split->node;
    const uint32_t *words = explainer->forest.set_words + start[0];
    const int32_t n_codes = 32 * (int32_t)(start[1] - start[0]);
    if (n_codes <= 32) {
        const Codes word = (Codes){0} + (n_codes ? words[0] : 0);
        for (int v = 0; v < n_vectors; v++)
            goes_left[v] = has_code(word, codes[v], n_codes);
        return;
    }
    // Only the look-up takes one row at a time. As loops of their own, the steps do not wait on each other.
    Codes *found = (Codes *)goes_left;
    for (int v = 0; v < n_vectors; v++)
        found[v] = (Codes)(codes[v] & (codes[v] >= 0) & (codes[v] < n_codes)) >> 5;
    Code *each = (Code *)found;
    for (int row = 0; row < n_vectors * LANES; row++)
        each[row] = words[each[row]];
    for (int v = 0; v < n_vectors; v++)
        goes_left[v] = has_code(found[v], codes[v], n_codes);
}

// A kernel's state, and its work on one tree, whose leaves for the output in hand are `width` apart.
typedef struct Pass Pass;
static void credit_tree(Pass *pass, const Shape *shape, const double *leaves, double *total);

// Answers for the rows from `first` on. The kernel adds to `credits`, which is (views, vectors).
static void credit_tile(const FwExplainer *explainer, const FwQuestion *q, int64_t first, int n_rows,
                        Pass *pass, Reals *credits, size_t n_vectors) {
    const FwForest *f = &explainer->forest;
    for (int64_t draw = 0; draw < f->n_draws; draw++)
        for (int64_t output = 0; output < f->n_outputs; output++) {
            double total = 0;
            memset(credits, 0, explainer->n_views * n_vectors * sizeof(Reals));
            for (int64_t tree = 0, at = draw * f->n_trees; tree < f->n_trees; tree++, at++) {
                const double *leaves = (const double *)f->values + f->value_start[at] * f->width;
                const int64_t column = output - f->tree_output[tree];
                if (column >= 0 && column < f->width)
                    credit_tree(pass, &explainer->shapes[f->tree_shape[at]], leaves + column, &total);
            }
            if (q->totals && !first)
                q->totals[draw * f->n_outputs + output] += total;
            double *corner =
                q->out + draw * q->draw_stride + first * q->row_stride + output * q->output_stride;
            for (int32_t i = 0; i < explainer->n_views; i++) {
                const Real *credit = (const Real *)(credits + i * n_vectors);
                double *to = corner + explainer->views[i].feature * q->feature_stride;
                for (int row = 0; row < n_rows; row++)
                    to[row * q->row_stride] += credit[row];
            }
        }
}
