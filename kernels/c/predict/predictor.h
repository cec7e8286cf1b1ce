// A forest as the kernels read it.
#pragma once
#include "predict.h"

enum {
    SWEEP_LEAVES = 256,                  // a leaf's number must fit a byte
    NO_LEAF = SWEEP_LEAVES,              // claims no row
    SWEEP_DEPTH = 8,                     // of a complete tree with that many
    TESTS_PER_RANK = 255,                // so that a rank among them fits a byte
    MOST_SEARCHED = 6 * TESTS_PER_RANK,  // tests on a lane; past this, ranking one value at a time is faster
    SETS_PER_TABLE = 64,                 // one bit of a word each
    SHUFFLE_ENTRIES = 128,               // the most that a shuffle can index
    ROW_VECTORS = 2,                     // of trees, that the row sweep takes side by side
    WAYS = 8,                            // how many steps the walk takes side by side
    WALK_TILE = 16384,                   // and its most rows at a time
};

// A lane is a feature read in one way: as a number, a number whose zero is missing, or a category.
typedef enum { NUMBER, NONZERO_NUMBER, CATEGORY, N_KINDS } LaneKind;

// Which of 64 category sets send each category key to the right.
typedef struct {
    uint64_t *goes_right;
    uint32_t n_keys;
} SetTable;

// Even cells over a lane's thresholds, which cut a search for a rank to a step or two.
typedef struct {
    double low, scale, last_cell;
    uint32_t *first;  // by cell: the rank lies between this and this plus `span`
    uint32_t span;
} Grid;

// A test is a distinct threshold and side for missing values, or a distinct set of categories.
typedef struct {
    int32_t feature;
    LaneKind kind;
    uint32_t first_test, n_tests;
    uint32_t first_search_node;
    Grid grid;
    SetTable *tables;
} Lane;

// For the walk. Siblings are adjacent. The lower half of `link` says where the lane's keys lie, and
// the upper half the distance to the left child. A leaf's link is 0 and its cut is its number.
typedef struct {
    uint32_t cut, link;
} NarrowNode;
typedef struct {
    uint64_t cut, link;
} WideNode;

// A categorical node's cut is its number in the forest, unless its set fits in the cut in one of these ways.
enum {
    CUT_IS_MASK = 8,  // of the keys that go right; the last bit stands for every later key too
    CUT_IS_KEY = 16,  // the only one that goes left
    LAST_MASK_BIT = 31,
};

// For the sweep, as byte offsets. Leaves are numbered from left to right, and split k lies between leaves
// k - 1 and k. Leaf 0 claims every row, and leaf k those of leaf `from` that go right at `test`, where `from`
// is the first leaf under the split. A row belongs to the last leaf that claims it.
typedef struct {
    uint32_t test, from;
} Split;

// For the row sweep, the same as vectors of bytes. A lane's top bit says that missing values go left.
enum { STEP_LANE, STEP_CUT, STEP_FROM, N_STEP_PARTS, N_LEVEL_PARTS = STEP_FROM };

typedef struct {
    char *values;
    Split *splits;
    uint32_t root, n_leaves;
    int32_t output;
    uint8_t depth;         // this and the next are known only for the sweep
    uint8_t is_complete;   // every leaf is equally deep
    uint8_t is_oblivious;  // and each level makes one test, as in CatBoost's trees
} Tree;

typedef struct {
    const char *data;
    int64_t row_stride, column_stride;
    int is_double, flush_near_zero;
} Rows;

// A page is what one shuffle indexes: the same piece of the values of several leaves. All 0 without shuffles.
typedef struct {
    size_t piece_bytes, n_leaves;
    size_t most_per_tree;  // on average; past this, loading each value is faster
} PageFormat;

// A kernel adds every tree's leaf to sums[row][output], for one tile of rows.
typedef struct {
    void (*add_trees)(const FwPredictor *p, const Rows *rows, int n_rows, void *sums, void *scratch);
    size_t (*scratch_bytes)(const FwPredictor *p);
    int vector_bytes;
    PageFormat pages;
} Kernel;

struct FwPredictor {
    FwForest forest;
    FwPlan plan;
    Arena kept, passing;          // the second is freed once the predictor is prepared
    const Kernel *sweep, *other;  // the second scores tiles that are not swept
    int tile_rows;
    uint32_t most_leaves;          // of any shape
    double n_splits, walk_cycles;  // of all trees; the second for one row
    size_t scratch_bytes;
    Tree *trees;  // in an order that keeps each output's additions in theirs; padded for the walk

    Lane *lanes;
    uint32_t n_lanes, n_tests;
    int32_t *lane_numbers;  // [feature][kind]
    double *edges;          // by test: its threshold, ascending within a lane
    uint8_t *missing_left;  // by test
    uint32_t *node_test;    // by node: its test's number within its lane; in `passing`
    int has_categories;

    void *nodes;
    uint8_t *node_flags;
    int walk_comparison;
    int wide, usual_depth;  // about how far down the last of a few ways gets

    Tree *swept;  // the same trees, with their leaves as the sweeps number them
    uint8_t *leaf_pages;
    uint8_t *searches[2];  // the lanes' thresholds, as ranks.h reads them: for floats, and for doubles

    Tree *row_trees;      // the swept ones, or complete copies of them
    size_t n_step_parts;  // N_LEVEL_PARTS for the copies
    uint8_t *row_program, *row_steps;
    uint8_t *byte_ranks;  // lane by lane, from a rank among tests to one among distinct thresholds
};

// Steps of fw_prepare.
void find_lanes(FwPredictor *p);
void find_tests(FwPredictor *p);
int tabulate_sets(FwPredictor *p);  // returns whether the tables are small enough
void lower_nodes(FwPredictor *p);
Tree *lower_splits(FwPredictor *p, int all_complete);
void lower_leaf_pages(FwPredictor *p);
void lower_searches(FwPredictor *p);
double lower_row_program(FwPredictor *p);

// A tile's rows followed by their target statistics, in `scratch`, which needs statistics_bytes for each row.
Rows with_statistics(const FwForest *forest, const Rows *rows, int n_rows, void *scratch);

static inline size_t statistics_bytes(const FwForest *forest) {
    return forest->n_tables ? sizeof(uint64_t) + (forest->n_inputs + forest->n_features) * sizeof(float) : 0;
}

int64_t linked_width(const FwForest *forest);
void apply_link(const FwForest *forest, double *scores, int64_t n_rows);

static inline int is_searched(const Lane *lane) {
    return lane->kind != CATEGORY && lane->n_tests <= MOST_SEARCHED;
}

// Of a search tree over 1 to TESTS_PER_RANK thresholds.
static inline int search_depth(size_t n_tests) {
    return 32 - __builtin_clz((uint32_t)n_tests);
}

// The room for the search trees of a lane's first tests. Each has its root at 1, and takes whole pages.
static inline size_t search_nodes(size_t n_tests) {
    size_t rest = n_tests % TESTS_PER_RANK;
    return n_tests / TESTS_PER_RANK * 256 + (rest ? 1u << search_depth(rest | 15) : 0);
}

static inline size_t leaf_bytes(const FwForest *forest) {
    return forest->width * (forest->double_sums ? 8 : 4);
}

static inline int32_t *lane_number(const FwPredictor *p, int64_t node) {
    int flags = p->forest.flags[node];
    LaneKind kind = flags & FW_CATEGORICAL ? CATEGORY : flags & FW_ZERO_IS_MISSING ? NONZERO_NUMBER : NUMBER;
    return &p->lane_numbers[(int64_t)p->forest.feature[node] * N_KINDS + kind];
}
