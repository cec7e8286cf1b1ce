// Interventional Shapley values: a feature that is not known takes its value from a background row.
//
// Take a row, a background row and a leaf. Each fails a feature if it leaves the leaf's path at a split on
// that feature. If both fail one feature, no mixture of the two reaches the leaf. Otherwise, say that the
// background row fails k features and the row fails m. A mixture reaches the leaf just when those k are
// known and those m are not, so
//
//   each of the k gains  value * weight(k, m),  each of the m loses  value * weight(m, k),
//   where  weight(k, m) = (k - 1)! m! / (k + m)!
//
// Sets of rows are bits, so one descent of a tree serves a tile of rows and a tile of background rows.
// Background rows that fail the same features go down as one group, which keeps the set of the rows that
// fail none of them. A group ends when that set is empty, and the descent ends with the last group.
#include "tile.h"

enum { SET_ROWS = FW_MOST_BACKGROUND_ROWS, WORDS = SET_ROWS / 64, SET_VECTORS = SET_ROWS / LANES };
typedef uint64_t Set __attribute__((vector_size(8 * WORDS)));

typedef struct {
    Reals *cells;  // (views, vectors)
    int n_vectors;
    Set every_row;
} Tile;

// A list of failed features, from the last one back.
typedef struct Failures {
    int32_t count, view;
    const struct Failures *before;
} Failures;

typedef struct {
    Set background, rows;
    Failures failures;  // of these background rows
} Group;

typedef struct {
    double gain, loss;  // weight(k, m) and weight(m, k)
} Weights;

// The state of the descent on reaching a node.
typedef struct {
    Set rows_failing, background_failing;  // the feature of the parent's split, there or above
    Mask n_failed[SET_VECTORS];            // by each row
    Reals loss[SET_VECTORS];               // of each feature that a row has failed, from the leaves below
    Group groups[SET_ROWS + 1];
    int n_groups;
} Level;

struct Pass {
    const FwExplainer *explainer;
    Tile rows, background;
    Reals *credit;     // (views, vectors)
    Weights *weights;  // (n_weights, n_weights)
    size_t n_weights;
    Level *levels;
    // The tree and output in hand, and the background's sum over the trees so far.
    const Shape *shape;
    const double *leaves;
    double *total;
};

FW_INLINE bool any(Set set) {
    return (set[0] | set[1]) != 0;
}

// The bits that stand for the rows of vector v, one in each lane.
FW_INLINE Codes lane_bits(int v) {
    Codes bits;
    for (int lane = 0; lane < LANES; lane++)
        bits[lane] = 1ull << lane;
    return bits << (v * LANES % 64);
}

static Set going_left(const FwExplainer *explainer, const Split *split, const Tile *tile) {
    const Reals *x = tile->cells + (size_t)split->view * tile->n_vectors;
    Mask in_set[SET_VECTORS];
    if (split->is_categorical)
        test_codes(explainer, split, (const Mask *)x, tile->n_vectors, in_set);
    uint64_t words[WORDS] = {0};
    for (int word = 0, v = 0; v < tile->n_vectors; word++) {
        Codes bits = {0};
        for (const int64_t end = at_most(v + 64 / LANES, tile->n_vectors); v < end; v++)
            bits |=
                (Codes)(split->is_categorical ? in_set[v] : (Mask)(x[v] <= split->threshold)) & lane_bits(v);
        for (int lane = 0; lane < LANES; lane++)
            words[word] |= bits[lane];
    }
    return (Set){words[0], words[1]};
}

// Parts each group into those who pass the split's feature and those who fail it. Branches here would be
// guessed wrongly, so both parts are written, and an empty one is then written over.
static void divide_groups(const Level *level, Level *next, int32_t view, Set failed_above) {
    const Set background_failing = next->background_failing, rows_failing = next->rows_failing;
    const Group *end = level->groups + level->n_groups;
    Group *kept = next->groups;
    for (const Group *group = level->groups; group < end; group++) {
        const Set passing = group->background & ~background_failing;
        const Set failing = group->background & background_failing;
        const Set rows = group->rows & ~rows_failing;
        const Failures choices[] = {{group->failures.count + 1, view, &group->failures}, group->failures};
        *kept = (Group){passing, group->rows, group->failures};
        kept += any(passing);
        *kept = (Group){failing, rows, choices[any(failing & failed_above)]};
        kept += (int)any(failing) & any(rows);
    }
    next->n_groups = (int)(kept - next->groups);
}

static void credit_leaf(Pass *pass, Level *level, double value) {
    const int64_t *n_failed = (const int64_t *)level->n_failed;
    double *loss = (double *)level->loss;
    for (const Group *group = level->groups; group < level->groups + level->n_groups; group++) {
        const Set background = group->background;
        const double worth =
            value * (__builtin_popcountll(background[0]) + __builtin_popcountll(background[1]));
        const Weights *weights = pass->weights + group->failures.count * pass->n_weights;
        if (!group->failures.count)
            *pass->total += worth;
        int64_t rows[SET_ROWS], n_rows = 0;
        double gains[SET_ROWS];
        for (int word = 0; word < WORDS; word++)
            for (uint64_t bits = group->rows[word]; bits; bits &= bits - 1) {
                const int64_t row = 64 * word + __builtin_ctzll(bits);
                const Weights weight = weights[n_failed[row]];
                loss[row] += worth * weight.loss;
                gains[n_rows] = worth * weight.gain;
                rows[n_rows++] = row;
            }
        const Failures *failure = &group->failures;
        for (int32_t left = failure->count; left > 0; left--, failure = failure->before) {
            double *credit = (double *)(pass->credit + (size_t)failure->view * pass->rows.n_vectors);
            for (int64_t i = 0; i < n_rows; i++)
                credit[rows[i]] += gains[i];
        }
    }
}

FW_INLINE Mask members(Set set, int v) {
    return (lane_bits(v) & (v * LANES < 64 ? set[0] : set[1])) != 0;
}

static void visit(Pass *pass, int32_t number, Level *level) {
    if (number < 0) {
        credit_leaf(pass, level, pass->leaves[~number * pass->explainer->forest.width]);
        return;
    }
    const Split *split = &pass->shape->splits[number];
    const Set rows_left = going_left(pass->explainer, split, &pass->rows);
    const Set background_left = going_left(pass->explainer, split, &pass->background);
    const Level *earlier = &pass->levels[split->earlier_depth + 1];  // without one, the root's empty sets
    const int n_vectors = pass->rows.n_vectors;
    Reals *credit = pass->credit + (size_t)split->view * n_vectors;
    Level *next = level + 1;
    for (int side = LEFT; side <= RIGHT; side++) {
        next->rows_failing = earlier->rows_failing | (side == LEFT ? ~rows_left : rows_left);
        next->background_failing =
            earlier->background_failing | (side == LEFT ? ~background_left : background_left);
        divide_groups(level, next, split->view, earlier->background_failing);
        if (!next->n_groups)
            continue;
        const Set first_failing = next->rows_failing & ~earlier->rows_failing;
        for (int v = 0; v < n_vectors; v++) {
            next->n_failed[v] = level->n_failed[v] - members(first_failing, v);  // a true lane is -1
            next->loss[v] = all(0);
        }
        visit(pass, pass->shape->links[number].child[side], next);
        for (int v = 0; v < n_vectors; v++) {
            level->loss[v] += next->loss[v];
            credit[v] -= pick(members(first_failing, v), next->loss[v], all(0));
        }
    }
}

static void credit_tree(Pass *pass, const Shape *shape, const double *leaves, double *total) {
    pass->shape = shape;
    pass->leaves = leaves;
    pass->total = total;
    visit(pass, shape->n_splits ? 0 : ~0, pass->levels);
}

static void fill_tile(const FwExplainer *explainer, const double *rows, int n_rows, Tile *tile) {
    tile->n_vectors = (n_rows + LANES - 1) / LANES;
    tile->every_row = (Set){0};
    for (int row = 0; row < n_rows; row++)
        tile->every_row[row / 64] |= 1ull << row % 64;
    read_tile(explainer, rows, n_rows, tile->n_vectors, tile->cells);
}

static void find_weights(size_t n, Weights *weights) {
    for (size_t k = 0; k < n; k++) {
        double weight = k ? 1.0 / k : 0;
        for (size_t m = 0; m < n; m++) {
            weights[k * n + m].gain = weights[m * n + k].loss = weight;
            weight = weight * (m + 1) / (k + m + 1);
        }
    }
}

static void explain(const FwExplainer *explainer, const FwQuestion *q, Arena *scratch) {
    const size_t n_weights = at_most(explainer->most_depth, explainer->n_views) + 1;
    Pass pass = {explainer, .n_weights = n_weights};
    pass.rows.cells = reserve(scratch, explainer->n_views, SET_ROWS * sizeof(Real));
    pass.background.cells = reserve(scratch, explainer->n_views, SET_ROWS * sizeof(Real));
    pass.credit = reserve(scratch, explainer->n_views, SET_ROWS * sizeof(Real));
    pass.levels = reserve(scratch, explainer->most_depth + 1, sizeof(Level));
    pass.weights = reserve(scratch, n_weights * n_weights, sizeof(Weights));
    find_weights(n_weights, pass.weights);
    fill_tile(explainer, q->background, (int)q->n_background, &pass.background);
    for (int64_t first = 0; first < q->n_rows; first += SET_ROWS) {
        const int n_rows = (int)at_most(SET_ROWS, q->n_rows - first);
        fill_tile(explainer, q->rows + first * explainer->forest.n_features, n_rows, &pass.rows);
        const Group everyone = {.background = pass.background.every_row, .rows = pass.rows.every_row};
        pass.levels[0] = (Level){.groups = {everyone}, .n_groups = 1};
        credit_tile(explainer, q, first, n_rows, &pass, pass.credit, pass.rows.n_vectors);
    }
}

const Kernel FW_PER_ISA(interventional_kernel) = explain;
