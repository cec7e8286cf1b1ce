// What the libraries share: a forest to score or explain, its nodes' flags, and the status of a call.
#pragma once
#include <stdlib.h>

#include "arena.h"
#include "cpu.h"

#define NEAR_ZERO ((double)1e-35f)
enum { FW_MISSING_LEFT = 1, FW_ZERO_IS_MISSING = 2, FW_CATEGORICAL = 4 };  // a node's flags, as in shapes.py
enum { FW_OK, FW_NO_MEMORY, FW_FOUND_NAN, FW_FOUND_INFINITY, FW_CANNOT_SWEEP, FW_TOO_DEEP };

// A workbench Forest, whose indices have been checked. The arrays are borrowed.
typedef struct {
    int64_t n_shapes, n_trees, n_features, n_outputs, width;
    const int64_t *start;
    const int32_t *feature;
    const double *threshold;
    const int32_t *left, *right;
    const uint8_t *flags;
    const int64_t *set_start;
    const uint32_t *set_words;
    const int32_t *tree_shape, *tree_output;
    const int64_t *value_start;
    const void *values;  // doubles if double_sums, and else floats
    const double *base;
    double divisor, link_scale, link_divisor;
    double missing_value;  // NaN if there is none
    int32_t link, second_column_only, double_sums, double_input;
    int32_t allow_nan, allow_infinity, flush_near_zero, negative_fraction_is_code_zero;
    int64_t n_slopes;  // for each output; 0 without a linear term
    const int32_t *linear_features;
    const double *linear_centre, *linear_low, *linear_high, *linear_slopes;
    int64_t n_complete;  // columns that refuse NaN
    const int32_t *complete_columns;
    int64_t n_inputs, n_tables;  // the features past a row's inputs are target statistics, from these tables
    const int64_t *part_start, *key_start;
    const int32_t *part_feature, *widths, *directory;
    const uint8_t *part_test;
    const double *part_value;
    const uint64_t *keys;
    const float *statistics;
    int64_t n_draws;      // this and the next are read only for Shapley values
    const double *count;  // finite, and not negative
} FwForest;

static inline int64_t count_nodes(const FwForest *forest) {
    return forest->start[forest->n_shapes];
}

static inline size_t at_most(size_t limit, size_t x) {
    return x < limit ? x : limit;
}

// Whether x is truncated to a category's code. Any other number is in no set.
FW_INLINE int is_code(const FwForest *forest, double x) {
    return x < INT32_MAX && (forest->negative_fraction_is_code_zero ? x > -1 : x >= 0);
}

// Room for n items, filled with zeros.
static inline void *reserve(Arena *arena, size_t n, size_t size) {
    return arena_take(arena, n * size);
}
