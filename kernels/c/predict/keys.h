// From a cell of the input to what the kernels compare.
#pragma once
#include <math.h>
#include <string.h>

#include "predictor.h"

#define MISSING_KEY UINT64_MAX  // above every number as an integer, and NaN as a float of either width
enum { MISSING_CATEGORY, NO_CATEGORY, FIRST_CATEGORY };

FW_INLINE double stored_cell(const Rows *rows, int64_t row, int64_t feature) {
    const char *cell = rows->data + row * rows->row_stride + feature * rows->column_stride;
    float single;
    double x;
    if (!rows->is_double)
        return memcpy(&single, cell, sizeof single), single;
    return memcpy(&x, cell, sizeof x), x;
}

FW_INLINE double read_cell(const FwForest *forest, const Rows *rows, int64_t row, int64_t feature) {
    double x = stored_cell(rows, row, feature);
    return forest->double_input || !rows->is_double ? x : (float)x;
}

// Values no larger in size than the limit are read as the replacement.
typedef struct {
    double limit, replacement;
} NearZero;

FW_INLINE NearZero near_zero(const Rows *rows, LaneKind kind) {
    return kind == NONZERO_NUMBER ? (NearZero){NEAR_ZERO, NAN}
                                  : (NearZero){rows->flush_near_zero ? NEAR_ZERO : -1, 0};
}

// NaN if the cell counts as missing in this kind of lane.
FW_INLINE double read_value(const FwForest *forest, const Rows *rows, int64_t row, int64_t feature,
                            LaneKind kind) {
    double x = read_cell(forest, rows, row, feature);
    NearZero rule = near_zero(rows, kind);
    return x == forest->missing_value ? NAN : fabs(x) <= rule.limit ? rule.replacement : x;
}

FW_INLINE uint64_t double_bits(double x) {
    uint64_t bits;
    return memcpy(&bits, &x, sizeof x), bits;
}

FW_INLINE uint32_t float_bits(float x) {
    uint32_t bits;
    return memcpy(&bits, &x, sizeof x), bits;
}

// FLInt: unsigned integers in the order of the floats, with one key for both zeros.
FW_INLINE uint64_t flint64(double x) {
    uint64_t bits = double_bits(x), negative = -(bits >> 63);
    return ((bits ^ negative) - negative) | (~negative << 63);
}

FW_INLINE uint32_t flint32(float x) {
    uint32_t bits = float_bits(x), negative = -(bits >> 31);
    return ((bits ^ negative) - negative) | (~negative << 31);
}

// For the float and FLInt comparisons.
FW_INLINE uint64_t number_key(const FwPredictor *p, double x) {
    if (p->walk_comparison == FW_FLOAT)
        return p->forest.double_input ? double_bits(x) : float_bits((float)x);
    return p->forest.double_input ? flint64(x) : flint32((float)x);
}

FW_INLINE uint32_t category_key(const FwForest *forest, double x) {
    if (isnan(x))
        return MISSING_CATEGORY;
    return is_code(forest, x) ? FIRST_CATEGORY + (uint32_t)(int32_t)x : NO_CATEGORY;
}

// Never falls as x rises, which is all that exactness needs of it.
FW_INLINE int32_t grid_cell(const Grid *grid, double x) {
    double cell = (x - grid->low) * grid->scale;
    cell = cell > 0 ? cell : 0;
    return (int32_t)(cell < grid->last_cell ? cell : grid->last_cell);
}

// How many of a lane's thresholds lie below each of n values. The searches overlap.
FW_INLINE void find_ranks(const Grid *grid, const double *edges, const double *x, const int32_t *cells,
                          const int n, size_t *ranks) {
    for (int i = 0; i < n; i++)
        ranks[i] = grid->first[cells[i]];
    for (size_t size = grid->span, half; (half = size / 2); size -= half)
        for (int i = 0; i < n; i++)
            ranks[i] += -(size_t)!(edges[ranks[i] + half - 1] >= x[i]) & half;
    for (int i = 0; i < n; i++)
        ranks[i] += !(edges[ranks[i]] >= x[i]);
}

FW_INLINE size_t rank_of(const FwPredictor *p, const Lane *lane, double x) {
    size_t rank;
    find_ranks(&lane->grid, p->edges + lane->first_test, &x, &(int32_t){grid_cell(&lane->grid, x)}, 1, &rank);
    return rank;
}
