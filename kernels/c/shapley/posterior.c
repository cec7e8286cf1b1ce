// Path-dependent Shapley values of every draw of a posterior, whose trees are small and keep their shapes.
//
// Rows that take the same side at every split of a shape are of one kind, and get the same values from it.
// A shape has few kinds, so only one example of each is explained, with eight draws in the vectors' lanes.
// Each row then adds its kind's values. In draws where the tree has another shape, the leaves are zeros.
#define DRAWS_AT_ONCE 8
#include "contributions.h"

enum { ROWS = TILE / DRAWS_AT_ONCE, ROW_VECTORS = ROWS / LANES, MOST_KEYS = 8 * ROWS, MOST_PARTS = 16 };

typedef struct {
    Reals vector[LEAF_VECTORS];
} Block;  // a number in each of the draws

typedef uint16_t Places __attribute__((vector_size(2 * WAYS), aligned(2), may_alias));

// The rows' kinds in the shape that a tree last had.
typedef struct {
    const Shape *shape;
    int n_kinds;
    uint16_t of_row[ROWS], example[ROWS];
} Kinds;

// One feature's sums, and the parts that wait to be added to them. A part is what one shape gives.
typedef struct {
    Block *sums, *table;  // a block for each row; and as many for the parts' kinds
    uint16_t *places;     // (rows / WAYS, MOST_PARTS, WAYS): where in the table each row finds its numbers
    int n_parts, n_blocks;
} Credits;

typedef struct {
    Pass pass;
    int n_rows;
    Reals *cells;      // (views, ROW_VECTORS)
    Credits *credits;  // for each feature
    Kinds *kinds;      // for each tree
    Block *leaves;     // of the shape in hand
    int32_t *views;    // that it reads
} Work;

// Gives the distinct keys, which lie below n_keys, the lowest numbers.
static void renumber(Code *keys, int n_rows, int n_keys, Kinds *kinds) {
    uint16_t after[MOST_KEYS];  // one more than a key's number, or 0
    memset(after, 0, n_keys * sizeof *after);
    kinds->n_kinds = 0;
    for (int row = 0; row < n_rows; row++) {
        if (!after[keys[row]]) {
            kinds->example[kinds->n_kinds++] = (uint16_t)row;
            after[keys[row]] = (uint16_t)kinds->n_kinds;
        }
        keys[row] = kinds->of_row[row] = after[keys[row]] - 1;
    }
}

static void find_kinds(const Work *work, const Shape *shape, Kinds *kinds) {
    const int n_vectors = (work->n_rows + LANES - 1) / LANES;
    Codes keys[ROW_VECTORS];  // each split adds a bit
    Mask in_set[ROW_VECTORS];
    memset(keys, 0, n_vectors * sizeof *keys);
    kinds->shape = shape;
    int n_keys = 1;
    for (const Split *split = shape->splits, *end = split + shape->n_splits; split < end; split++) {
        const Reals *x = work->cells + (size_t)split->view * ROW_VECTORS;
        if (split->is_categorical)
            test_codes(work->pass.explainer, split, (const Mask *)x, n_vectors, in_set);
        for (int v = 0; v < n_vectors; v++)
            keys[v] +=
                keys[v] - (Codes)(split->is_categorical ? in_set[v] : (Mask)(x[v] <= split->threshold));
        n_keys *= 2;
        if (2 * n_keys > MOST_KEYS || split + 1 == end) {
            renumber((Code *)keys, work->n_rows, n_keys, kinds);
            n_keys = kinds->n_kinds;
        }
    }
}

// Puts each kind's example in the tile, once for each draw. Returns how many views the shape reads.
static int lay_out_examples(Work *work, const Kinds *kinds) {
    const int n_vectors = work->pass.n_vectors = (kinds->n_kinds * LEAF_VECTORS + WAYS - 1) / WAYS * WAYS;
    int n_views = 0;
    for (int32_t number = 0; number < kinds->shape->n_splits; number++) {
        const size_t view = work->views[n_views] = kinds->shape->splits[number].view;
        int first = 0;
        while (work->views[first] != work->views[n_views])
            first++;
        if (first < n_views)
            continue;
        n_views++;
        const Code *cells = (const Code *)(work->cells + view * ROW_VECTORS);
        Reals *tile = work->pass.tile + view * n_vectors, *credit = work->pass.credit + view * n_vectors;
        for (size_t v = 0; v < (size_t)n_vectors; v++) {
            tile[v] = (Reals)((Codes){0} + cells[kinds->example[v / LEAF_VECTORS]]);
            credit[v] = all(0);
        }
    }
    return n_views;
}

// A few rows' sums stay in registers while they take all the parts.
static void add_parts(Credits *credits, int n_rows) {
    for (int first = 0; first < n_rows; first += WAYS) {
        const uint16_t *places = credits->places + first * MOST_PARTS;
        Reals sum[WAYS * LEAF_VECTORS], *stored = (Reals *)(credits->sums + first);
        for (int i = 0; i < WAYS * LEAF_VECTORS; i++)
            sum[i] = stored[i];
        for (int part = 0; part < credits->n_parts; part++, places += WAYS)
            for (int i = 0; i < WAYS * LEAF_VECTORS; i++)
                sum[i] += ((Reals *)((Real *)credits->table + places[i / LEAF_VECTORS]))[i % LEAF_VECTORS];
        for (int i = 0; i < WAYS * LEAF_VECTORS; i++)
            stored[i] = sum[i];
    }
    credits->n_parts = credits->n_blocks = 0;
}

static void add_shape(Work *work, const Shape *shape, Kinds *kinds) {
    if (kinds->shape != shape)
        find_kinds(work, shape, kinds);
    const int n_views = lay_out_examples(work, kinds), n_rows = work->n_rows;
    credit_tree(&work->pass, shape, (const double *)work->leaves, NULL);
    for (const int32_t *view = work->views; view < work->views + n_views; view++) {
        Credits *to = &work->credits[work->pass.explainer->views[*view].feature];
        if (to->n_parts == MOST_PARTS || to->n_blocks + kinds->n_kinds > n_rows)
            add_parts(to, n_rows);
        const Reals *credit = work->pass.credit + (size_t)*view * work->pass.n_vectors;
        memcpy(to->table + to->n_blocks, credit, kinds->n_kinds * sizeof(Block));
        Places *places = (Places *)to->places + to->n_parts++;
        const uint16_t first = (uint16_t)to->n_blocks;
        for (int i = 0; i * WAYS < n_rows; i++)
            places[i * MOST_PARTS] = (((const Places *)kinds->of_row)[i] + first) * DRAWS_AT_ONCE;
        to->n_blocks += kinds->n_kinds;
    }
}

static void add_tree(Work *work, int64_t tree, int64_t first_draw, int n_draws) {
    const FwForest *f = &work->pass.explainer->forest;
    const int64_t first = first_draw * f->n_trees + tree;
    for (int d = 0; d < n_draws;) {
        const int32_t number = f->tree_shape[first + d * f->n_trees];
        const Shape *shape = &work->pass.explainer->shapes[number];
        memset(work->leaves, 0, (shape->n_splits + 1) * sizeof(Block));
        for (; d < n_draws && f->tree_shape[first + d * f->n_trees] == number; d++) {
            const double *values = (const double *)f->values + f->value_start[first + d * f->n_trees];
            fetch_lines(values, 3);
            for (int32_t leaf = 0; leaf <= shape->n_splits; leaf++)
                ((double *)&work->leaves[leaf])[d] = values[leaf];
        }
        add_shape(work, shape, &work->kinds[tree]);
    }
}

// `out` is the place of the first of the rows in hand.
static void add_output(Work *work, const FwQuestion *q, int64_t output, double *out) {
    const FwForest *f = &work->pass.explainer->forest;
    for (int64_t first = 0; first < f->n_draws; first += DRAWS_AT_ONCE) {
        const int n_draws = (int)at_most(DRAWS_AT_ONCE, f->n_draws - first);
        for (int64_t tree = 0; tree < f->n_trees; tree++)
            if (f->tree_output[tree] == output)
                add_tree(work, tree, first, n_draws);
        for (int64_t feature = 0; feature < f->n_features; feature++) {
            Credits *credits = &work->credits[feature];
            add_parts(credits, work->n_rows);
            for (int d = 0; d < n_draws; d++)
                for (int row = 0; row < work->n_rows; row++)
                    out[(first + d) * q->draw_stride + feature * q->feature_stride + row * q->row_stride] +=
                        ((const double *)&credits->sums[row])[d];
            memset(credits->sums, 0, work->n_rows * sizeof(Block));
        }
    }
}

static void explain_draws(const FwExplainer *explainer, const FwQuestion *q, Arena *scratch) {
    const FwForest *f = &explainer->forest;
    const size_t most_rows = at_most(ROWS, q->n_rows) + WAYS;
    Work work = {.pass = new_pass(explainer, most_rows * LEAF_VECTORS, scratch)};
    work.cells = reserve(scratch, explainer->n_views, ROWS * sizeof(Real));
    work.credits = reserve(scratch, f->n_features, sizeof(Credits));
    work.leaves = reserve(scratch, explainer->most_splits + 1, sizeof(Block));
    work.views = reserve(scratch, explainer->most_splits, sizeof(int32_t));
    work.kinds = reserve(scratch, f->n_trees, sizeof(Kinds));
    for (Credits *credits = work.credits; credits < work.credits + f->n_features; credits++) {
        credits->sums = reserve(scratch, most_rows, sizeof(Block));
        credits->table = reserve(scratch, most_rows, sizeof(Block));
        credits->places = reserve(scratch, most_rows, MOST_PARTS * sizeof(uint16_t));
    }
    for (int64_t first = 0; first < q->n_rows; first += ROWS) {
        work.n_rows = (int)at_most(ROWS, q->n_rows - first);
        memset(work.kinds, 0, f->n_trees * sizeof(Kinds));
        read_tile(explainer, q->rows + first * f->n_features, work.n_rows, ROW_VECTORS, work.cells);
        for (int64_t output = 0; output < f->n_outputs; output++)
            add_output(&work, q, output, q->out + first * q->row_stride + output * q->output_stride);
    }
}

const Kernel FW_PER_ISA(posterior_kernel) = explain_draws;
