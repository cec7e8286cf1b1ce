// Adds leaf values to the sums, in tree order and in the forest's own precision.
// leaves[tree * stride + row] is the leaf reached. Include after defining its type, LeafNumber.
#pragma once
#include "predictor.h"
#include "tile.h"

enum { SUMS_AT_ONCE = 16 };  // as many as there are registers

// Loads are the scarce thing, so two leaves of a byte each share one.
FW_INLINE size_t leaf_of_row(const LeafNumber *leaves, const size_t row, const size_t n_rows) {
    if (sizeof(LeafNumber) > 1 || n_rows == 1)
        return leaves[row];
    uint16_t bytes;
    memcpy(&bytes, leaves + row / 2 * 2, sizeof bytes);
    size_t pair = bytes;
    __asm__("" : "+r"(pair));  // or the compiler loads them apart again
    return row % 2 ? pair >> 8 : pair & 255;
}

#define DEFINE_ADD_LEAVES(name, Sum)                                                                         \
    /* Trees of one output, on a few rows whose sums stay in registers. */                                   \
    FW_INLINE void name##_run(const Tree *tree, const Tree *end, const LeafNumber *leaves, size_t stride,    \
                              const size_t n_rows, Sum *sums, size_t n_outputs) {                            \
        Sum sum[SUMS_AT_ONCE];                                                                               \
        EACH(i, n_rows)                                                                                      \
            sum[i] = sums[i * n_outputs];                                                                    \
        for (; tree < end; tree++, leaves += stride)                                                         \
            EACH(i, n_rows)                                                                                  \
                sum[i] += ((const Sum *)tree->values)[leaf_of_row(leaves, i, n_rows)];                       \
        EACH(i, n_rows)                                                                                      \
            sums[i * n_outputs] = sum[i];                                                                    \
    }                                                                                                        \
                                                                                                             \
    FW_INLINE void name(const FwForest *f, const Tree *tree, const Tree *end, const LeafNumber *leaves,      \
                        size_t stride, size_t n_rows, Sum *sums) {                                           \
        size_t n_outputs = f->n_outputs, width = f->width;                                                   \
        for (const Tree *next; tree < end; leaves += (next - tree) * stride, tree = next) {                  \
            Sum *restrict to = sums + tree->output;                                                          \
            size_t row = 0;                                                                                  \
            next = tree + 1;                                                                                 \
            if (width > 1) {                                                                                 \
                for (; row < n_rows; row++, to += n_outputs)                                                 \
                    for (size_t k = 0; k < width; k++)                                                       \
                        to[k] += ((const Sum *)tree->values)[leaves[row] * width + k];                       \
                continue;                                                                                    \
            }                                                                                                \
            if (end[-1].output == tree->output)                                                              \
                next = end;                                                                                  \
            while (next < end && next->output == tree->output)                                               \
                next++;                                                                                      \
            for (; row + SUMS_AT_ONCE <= n_rows; row += SUMS_AT_ONCE)                                        \
                name##_run(tree, next, leaves + row, stride, SUMS_AT_ONCE, to + row * n_outputs, n_outputs); \
            for (; row + 4 <= n_rows; row += 4)                                                              \
                name##_run(tree, next, leaves + row, stride, 4, to + row * n_outputs, n_outputs);            \
            for (; row < n_rows; row++)                                                                      \
                name##_run(tree, next, leaves + row, stride, 1, to + row * n_outputs, n_outputs);            \
        }                                                                                                    \
    }

DEFINE_ADD_LEAVES(add_floats, float)
DEFINE_ADD_LEAVES(add_doubles, double)

static void add_leaves(const FwForest *f, const Tree *trees, size_t n_trees, const LeafNumber *leaves,
                       size_t stride, size_t first_row, size_t n_rows, void *sums) {
    size_t first = first_row * f->n_outputs;
    if (f->double_sums)
        add_doubles(f, trees, trees + n_trees, leaves, stride, n_rows, (double *)sums + first);
    else
        add_floats(f, trees, trees + n_trees, leaves, stride, n_rows, (float *)sums + first);
}
