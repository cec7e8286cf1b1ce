// Counts the rows that reach each node, for a forest that came without counts.
#pragma once
#include "tile.h"

typedef struct {
    const FwExplainer *explainer;
    const Reals *tile;
    int64_t root;  // the first node of the shape in hand
    int32_t first_split;
    double *count;
} Counting;

// `here` marks the rows that reach the split, and is followed by room for the levels below.
static void count_below(const Counting *counting, int32_t number, Mask *here) {
    const FwExplainer *explainer = counting->explainer;
    const Split *split = &explainer->splits[counting->first_split + number];
    const Reals *x = counting->tile + (size_t)split->view * TILE_VECTORS;
    Mask *below = here + TILE_VECTORS;
    if (split->is_categorical)
        test_codes(explainer, split, (const Mask *)x, TILE_VECTORS, below);
    else
        for (int v = 0; v < TILE_VECTORS; v++)
            below[v] = x[v] <= (Real)split->threshold;
    for (int side = LEFT; side <= RIGHT; side++) {
        Mask tally = {0};
        for (int v = 0; v < TILE_VECTORS; v++) {
            below[v] = here[v] & (side == LEFT ? below[v] : ~below[v]);
            tally -= below[v];  // a true lane is -1
        }
        int64_t n_rows = 0;
        for (int lane = 0; lane < LANES; lane++)
            n_rows += tally[lane];
        const int32_t *children = side == LEFT ? explainer->forest.left : explainer->forest.right;
        counting->count[counting->root + children[split->node]] += (double)n_rows;
        const int32_t child = explainer->links[counting->first_split + number].child[side];
        if (n_rows && child >= 0)
            count_below(counting, child, below);
    }
}

static int count_rows(const FwExplainer *explainer, const double *rows, int64_t n_rows, double *count) {
    const FwExplainedForest *forest = &explainer->forest;
    size_t tile_size = (size_t)explainer->n_views * TILE_VECTORS;
    Reals *tile = allocate((tile_size + (explainer->most_depth + 1) * TILE_VECTORS) * sizeof(Reals));
    if (!tile)
        return FW_EXPLAIN_NO_MEMORY;
    Mask *is_row = (Mask *)(tile + tile_size);
    for (int64_t first = 0; first < n_rows; first += TILE) {
        int tile_rows = (int)smaller(TILE, n_rows - first);
        read_tile(explainer, rows + first * forest->n_features, tile_rows, TILE_VECTORS, tile);
        for (int row = 0; row < TILE; row++)
            is_row[row / LANES][row % LANES] = -(row < tile_rows);
        for (int64_t i = 0; i < forest->n_shapes; i++) {
            const Shape *shape = &explainer->shapes[i];
            Counting counting = {explainer, tile, forest->start[i], shape->first_split, count};
            if (shape->n_splits)
                count_below(&counting, 0, is_row);
        }
    }
    free(tile);
    return FW_EXPLAINED;
}
