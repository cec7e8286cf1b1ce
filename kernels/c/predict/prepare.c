// Builds a predictor, and chooses its kernels from a rough count of the cycles each would take.
#include <math.h>

#include "predictor.h"

FW_DISPATCH(Kernel, sweep_kernel)
FW_DISPATCH(Kernel, row_sweep_kernel)
FW_DISPATCH(Kernel, walk_kernel)

enum {
    MOST_SWEPT_TESTS = 1 << 20,  // each takes a vector of every thread's scratch space
    WALK_TILE_CELLS = 1 << 19,
    CYCLES_PER_THREAD = 150000,  // several times the cost of waking one
};

static uint32_t count_leaves(const FwForest *f, int64_t shape) {
    return (uint32_t)((f->start[shape + 1] - f->start[shape] + 1) / 2);
}

static void list_trees(FwPredictor *p) {
    const FwForest *f = &p->forest;
    int64_t *next = reserve(&p->passing, f->n_outputs + 1, sizeof *next);
    p->trees = reserve(&p->kept, f->n_trees + WAYS, sizeof *p->trees);
    // Trees with one output each are grouped by it, so that their sums can stay in registers.
    int grouped = f->width == 1;
    for (int64_t t = 0; t < f->n_trees; t++)
        next[grouped * f->tree_output[t] + 1]++;
    for (int64_t output = 0; output < f->n_outputs; output++)
        next[output + 1] += next[output];
    for (int64_t t = 0; t < f->n_trees; t++) {
        Tree *tree = &p->trees[next[grouped * f->tree_output[t]]++];
        tree->values = (char *)f->values + f->value_start[t] * leaf_bytes(f);
        tree->root = (uint32_t)f->start[f->tree_shape[t]];
        tree->n_leaves = count_leaves(f, f->tree_shape[t]);
        tree->output = f->tree_output[t];
        p->n_splits += tree->n_leaves - 1;
        p->walk_cycles += 5 * log2(tree->n_leaves) + 5;
    }
    for (int64_t shape = 0; shape < f->n_shapes; shape++)
        if (count_leaves(f, shape) > p->most_leaves)
            p->most_leaves = count_leaves(f, shape);
}

static int64_t clamp(int64_t x, int64_t low, int64_t high) {
    return x < low ? low : x > high ? high : x;
}

// Cycles that a row takes, alone, apart from finding its leaves.
static double other_cycles(const FwPredictor *p) {
    double per_lane = p->row_program || p->walk_comparison == FW_QUANTIZED ? 50 : 15;
    return 3.0 * p->forest.n_trees * p->forest.width + per_lane * p->n_lanes + 50;
}

// One row waits for the deepest of its ways, which in a lopsided tree is far more than its leaves suggest.
static double lone_walk_cycles(const FwPredictor *p) {
    double cycles = 0;
    for (int64_t t = 0; t < p->forest.n_trees; t++)
        cycles += 5 * fmin(p->swept[t].depth, 2.5 * log2(p->trees[t].n_leaves)) + 5;
    return cycles;
}

// Returns whether the forest can be swept, and would gain by it.
static int prepare_sweeps(FwPredictor *p) {
    const FwForest *f = &p->forest;
    FwPlan *plan = &p->plan;
    if (p->n_tests > MOST_SWEPT_TESTS || !tabulate_sets(p))
        return 0;
    p->sweep = sweep_kernel(plan->isa);
    p->tile_rows = 8 * p->sweep->vector_bytes;
    p->swept = lower_splits(p, 0);
    int asked = plan->kernel == FW_SWEEP, has_shuffles = p->sweep->pages.n_leaves > 0;
    if (has_shuffles) {
        lower_leaf_pages(p);
        lower_searches(p);
    }
    double row_cycles = has_shuffles && !asked ? lower_row_program(p) : 0;
    double per_tile = 3 * p->n_splits + 8.0 * p->n_tests + 35.0 * f->n_trees + 200.0 * p->n_lanes;
    double per_row = (double)f->n_trees * f->width + 4.0 * p->n_lanes + 10;
    double alone = other_cycles(p) + (p->row_program ? row_cycles : lone_walk_cycles(p));
    plan->sweep_from = asked ? 1 : (int64_t)fmax(per_tile / (alone - per_row) + 1, 2);
    double thread_rows = CYCLES_PER_THREAD / (per_row + per_tile / p->tile_rows);
    plan->rows_per_thread = clamp((int64_t)thread_rows, p->tile_rows / 2, INT32_MAX);
    return plan->sweep_from <= p->tile_rows;
}

static void do_without_sweep(FwPredictor *p) {
    p->sweep = NULL;
    p->plan.sweep_from = 0;
    p->plan.rows_per_thread = (int64_t)(CYCLES_PER_THREAD / (p->walk_cycles + other_cycles(p))) + 1;
    // A long tile pays for fetching a large tree once, but its keys and sums must stay in the cache.
    int64_t cells = p->n_lanes + 1 + 2 * p->forest.n_outputs;
    int64_t most_rows = clamp(4 * (int64_t)p->most_leaves, WALK_TILE / 16, WALK_TILE);
    p->tile_rows = (int)clamp(WALK_TILE_CELLS / cells, 8 * WAYS, most_rows) / WAYS * WAYS;
}

static int prepare_kernels(FwPredictor *p) {
    FwPlan *plan = &p->plan;
    find_lanes(p);
    int is_open = plan->comparison == FW_ANY_COMPARISON;
    int may_rank = is_open || plan->comparison == FW_QUANTIZED;
    int may_sweep = may_rank && plan->kernel != FW_WALK && p->most_leaves <= SWEEP_LEAVES;
    // For the walk, ranks pay only where they halve the size of its nodes, and many trees share each.
    int ranks_pay = p->forest.double_input && p->forest.n_trees > 4 * (int64_t)p->n_lanes;
    if (is_open)
        plan->comparison = may_sweep ? FW_QUANTIZED : FW_FLINT;
    p->walk_comparison = is_open && !ranks_pay ? FW_FLINT : plan->comparison;
    if (plan->comparison == FW_QUANTIZED)
        find_tests(p);

    if (may_sweep && prepare_sweeps(p))
        p->scratch_bytes = p->sweep->scratch_bytes(p);
    else
        do_without_sweep(p);
    if (plan->kernel == FW_SWEEP)
        return p->sweep ? FW_OK : FW_CANNOT_SWEEP;
    plan->kernel = p->sweep && p->row_program ? FW_ROW_SWEEP : FW_WALK;
    p->other = plan->kernel == FW_WALK ? walk_kernel(plan->isa) : row_sweep_kernel(plan->isa);
    if (plan->kernel == FW_WALK)
        lower_nodes(p);
    if (p->other->scratch_bytes(p) > p->scratch_bytes)
        p->scratch_bytes = p->other->scratch_bytes(p);
    return FW_OK;
}

static int prepare(FwPredictor *p) {
    if (setjmp(p->kept.exhausted))
        return FW_NO_MEMORY;
    if (setjmp(p->passing.exhausted))
        return FW_NO_MEMORY;
    list_trees(p);
    if (p->plan.kernel != FW_ROW_FUNCTION && p->plan.kernel != FW_BLOCK_FUNCTION)
        return prepare_kernels(p);
    double row_cycles = 2 * p->walk_cycles + 4.0 * p->forest.n_features + 50;
    p->plan.rows_per_thread = (int64_t)(CYCLES_PER_THREAD / row_cycles) + 1;
    p->tile_rows = 64;
    p->scratch_bytes = p->tile_rows * p->forest.n_features * sizeof(double);
    return FW_OK;
}

int fw_prepare(const FwForest *forest, FwPlan *plan, FwPredictor **predictor) {
    FwPredictor *p = *predictor = malloc(sizeof *p);
    if (!p)
        return FW_NO_MEMORY;
    *p = (FwPredictor){.forest = *forest, .plan = *plan};
    int status = prepare(p);
    arena_free(&p->passing);
    *plan = p->plan;
    if (status)
        fw_release(p);
    return status;
}

void fw_release(FwPredictor *p) {
    arena_free(&p->kept);
    free(p);
}
