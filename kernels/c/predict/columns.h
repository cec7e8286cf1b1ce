// Copies a tile's cells into columns, a few neighbouring features at a time, and applies the input rules.
#pragma once
#include "keys.h"
#include "shuffle.h"

enum { BAND_BYTES = 64 };  // of each row, so that a line of the cache is fetched about once

// One lane's values, padded to whole slices.
typedef struct {
    const void *values;
    size_t size;  // of a value: that of a double only if the rows and the forest both hold doubles
    size_t n_slices;
} Column;

typedef union {
    float floats[TILE];
    double doubles[TILE];
} Cells;

// Reads the features from `first` up to `end` of one tile.
typedef struct {
    _Alignas(64) char band[BAND_BYTES * TILE];  // feature by feature, in the precision of the rows
    Cells settled;
    const char *row[TILE];  // the last one is repeated to fill its slice
    const Rows *rows;
    size_t n_rows, n_padded;
    int64_t first, end;
} Reader;

static void open_tile(Reader *reader, const Rows *rows, size_t n_rows) {
    reader->rows = rows;
    reader->n_rows = n_rows;
    reader->n_padded = (n_rows + VECTOR_BYTES - 1) / VECTOR_BYTES * VECTOR_BYTES;
    reader->end = 0;
    for (size_t row = 0; row < reader->n_padded; row++)
        reader->row[row] = rows->data + (int64_t)at_most(n_rows - 1, row) * rows->row_stride;
}

// For any strides.
FW_INLINE void copy_column(Reader *reader, int64_t feature, const size_t size) {
    int64_t offset = feature * reader->rows->column_stride;
    size_t row = 0;
    if (reader->rows->row_stride == (int64_t)size) {
        row = reader->n_rows;
        memcpy(reader->band, reader->row[0] + offset, row * size);
    }
    for (size_t end = reader->n_padded; row < end; row++)
        memcpy(reader->band + row * size, reader->row[row] + offset, size);
    reader->first = feature;
    reader->end = feature + 1;
}

#ifdef SHUFFLE
// For contiguous rows: squares of 16 bytes a side are transposed, one in each run of a vector.
FW_INLINE void transpose_band(Reader *reader, const size_t size) {
    const size_t side = 16 / size;
    size_t first_byte = reader->first * size, end_byte = reader->end * size;
    for (size_t row = 0, end = reader->n_padded; row < end; row += side * RUNS) {
        const char *from[4 * RUNS];
        EACH(i, side * RUNS) {
            from[i] = reader->row[row + i];
            __builtin_prefetch((const void *)((uintptr_t)from[i] + end_byte + BAND_BYTES), 0, 2);
        }
        char *to = reader->band + row * size;
        for (size_t byte = first_byte; byte < end_byte; byte += 16, to += 16 * TILE) {
            vu8 square[4];
            EACH(i, side) {
                const void *runs[RUNS];
                EACH(run, RUNS)
                    runs[run] = from[run * side + i] + byte;
                square[i] = load_runs(runs);
            }
            riffle(square, side, size, side / 2);
            EACH(i, side)
                *(vu8 *)(to + i * TILE * size) = square[i];
        }
    }
}
#endif

// Reads the lane's feature and, where that is cheap, those of the next lanes.
FW_INLINE void read_band(Reader *reader, const FwPredictor *p, const Lane *lane, const size_t size) {
#ifdef SHUFFLE
    const int64_t side = 16 / size, n_features = p->forest.n_features;
    if (reader->rows->column_stride == (int64_t)size && n_features >= side) {
        const Lane *last = lane;
        while (last + 1 < p->lanes + p->n_lanes && (last[1].feature - lane->feature) * size < BAND_BYTES)
            last++;
        int64_t width = (last->feature - lane->feature) / side * side + side;
        reader->end = at_most(n_features, lane->feature + width);
        reader->first = reader->end - width;
        if (reader->first < 0) {  // the next band takes the rest
            reader->first = 0;
            reader->end = width - side;
        }
        if (lane->feature < reader->end) {
            transpose_band(reader, size);
            return;
        }
    }
#endif
    (void)p;
    copy_column(reader, lane->feature, size);
}

// As read_value does. A float can equal only a missing value that is itself a float.
#define DEFINE_SETTLE(name, Number, Numbers, Bits)                                                    \
    static void name(const Number *from, size_t n, NearZero rule, double missing_value, Number *to) { \
        Number missing = (Number)missing_value == missing_value ? (Number)missing_value : NAN;        \
        Bits sign = (Bits)(-(Numbers){0});                                                            \
        Bits replacement = (Bits)((Numbers){0} + (Number)rule.replacement);                           \
        for (size_t i = 0; i < n; i += VECTOR_BYTES / sizeof(Number)) {                               \
            Bits x = *(const Bits *)(from + i);                                                       \
            Bits is_small = (Numbers)(x & ~sign) <= (Number)rule.limit;                               \
            Bits is_missing = (Numbers)x == missing; /* all ones, which is a NaN */                   \
            *(Bits *)(to + i) = (x & ~is_small) | (replacement & is_small) | is_missing;              \
        }                                                                                             \
    }

DEFINE_SETTLE(settle_floats, float, vf32, vi32)
DEFINE_SETTLE(settle_doubles, double, vf64, vi64)

// Lanes must be asked for in their order. The column is valid until the next is.
static Column read_column(Reader *reader, const FwPredictor *p, const Lane *lane) {
    size_t size = reader->rows->is_double ? sizeof(double) : sizeof(float), n = reader->n_padded;
    if (lane->feature >= reader->end && size == sizeof(double))
        read_band(reader, p, lane, sizeof(double));
    else if (lane->feature >= reader->end)
        read_band(reader, p, lane, sizeof(float));
    const void *values = reader->band + (lane->feature - reader->first) * TILE * size;

    Cells *settled = &reader->settled;
    if (size == sizeof(double) && !p->forest.double_input) {
        const double *restrict doubles = values;
        float *restrict floats = settled->floats;
        for (size_t row = 0; row < n; row++)
            floats[row] = (float)doubles[row];
        values = settled;
        size = sizeof(float);
    }
    NearZero rule = near_zero(reader->rows, lane->kind);
    if (rule.limit > 0 || !isnan(p->forest.missing_value)) {
        if (size == sizeof(double))
            settle_doubles(values, n, rule, p->forest.missing_value, settled->doubles);
        else
            settle_floats(values, n, rule, p->forest.missing_value, settled->floats);
        values = settled;
    }
    return (Column){values, size, n / VECTOR_BYTES};
}

FW_INLINE double value_at(const Column *column, size_t row) {
    if (column->size == sizeof(double))
        return ((const double *)column->values)[row];
    return ((const float *)column->values)[row];
}
