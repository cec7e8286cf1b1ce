// Tables for the kernels that shuffle bytes. Each is left null if the forest does not suit it.
#include "keys.h"

// The sweep's leaf values: for each few leaves, a page for each piece of a value, XORed with the one before.
void lower_leaf_pages(FwPredictor *p) {
    const FwForest *f = &p->forest;
    const PageFormat format = p->sweep->pages;
    size_t size = f->double_sums ? 8 : 4, piece = format.piece_bytes, n = format.n_leaves, n_runs = 0;
    for (const Tree *tree = p->swept; tree < p->swept + f->n_trees; tree++) {
        if (tree->n_leaves > SHUFFLE_ENTRIES)
            return;
        n_runs += (tree->n_leaves + n - 1) / n;
    }
    if (f->width > 1 || n_runs * size / piece > format.most_per_tree * f->n_trees)
        return;
    uint8_t *run = p->leaf_pages = arena_take(&p->kept, n_runs * n * size);
    for (const Tree *tree = p->swept; tree < p->swept + f->n_trees; tree++)
        for (size_t first = 0; first < tree->n_leaves; first += n, run += n * size) {
            const uint8_t *byte = (const uint8_t *)tree->values + first * size;
            for (size_t leaf = 0; leaf < at_most(n, tree->n_leaves - first); leaf++)
                for (size_t page = 0; page < size * n; page += piece * n)
                    for (size_t i = 0; i < piece; i++, byte++)
                        run[page + leaf * piece + i] = *byte ^ (first ? *(byte - n * size) : 0);
        }
}

// The largest float that is not above x. A float is above one just when it is above the other.
static float round_down(double x) {
    float nearest = (float)x;
    return nearest > x ? nextafterf(nearest, -INFINITY) : nearest;
}

// An integer in the order of the numbers, byte by signed byte. Neither zero is above a threshold of zero.
static uint64_t search_key(double edge, size_t size) {
    uint64_t bits = size == sizeof(double) ? double_bits(edge + 0.0)
                                           : (uint64_t)float_bits(round_down(edge) + 0.0f) << 32;
    uint64_t magnitude = bits >> 63 ? INT64_MAX : 0;
    return (bits ^ magnitude ^ 0x0080808080808080) >> (64 - 8 * size);
}

// For each 16 nodes, a page for each byte of their keys. A level's later pages are XORed with the one before.
static void write_search(const double *edges, size_t n_edges, size_t size, uint8_t *pages) {
    int depth = search_depth(n_edges);
    uint64_t keys[256];
    for (size_t node = 1; node < 1u << depth; node++) {
        int level = search_depth(node) - 1;
        size_t in_level = node - (1u << level);
        size_t edge = ((2 * in_level + 1) << (depth - 1 - level)) - 1;
        keys[node] = search_key(edge < n_edges ? edges[edge] : INFINITY, size);
        uint64_t stored = in_level < 16 ? keys[node] : keys[node] ^ keys[node - 16];
        for (size_t byte = 0; byte < size; byte++)
            pages[16 * (node / 16 * size + byte) + node % 16] = (uint8_t)(stored >> 8 * byte);
    }
}

// The sweep's search trees: for rows of floats and, if the forest does not round them, of doubles.
void lower_searches(FwPredictor *p) {
    uint32_t n_nodes = 0;
    for (Lane *lane = p->lanes; lane < p->lanes + p->n_lanes; lane++) {
        lane->first_search_node = n_nodes;
        n_nodes += is_searched(lane) ? search_nodes(lane->n_tests) : 0;
    }
    for (size_t size = sizeof(float); size <= (p->forest.double_input ? 8 : 4); size *= 2) {
        uint8_t *pages = p->searches[size / 8] = arena_take(&p->kept, n_nodes * size);
        for (const Lane *lane = p->lanes; lane < p->lanes + p->n_lanes; lane++)
            for (size_t first = 0; is_searched(lane) && first < lane->n_tests; first += TESTS_PER_RANK)
                write_search(p->edges + lane->first_test + first,
                             at_most(TESTS_PER_RANK, lane->n_tests - first), size,
                             pages + (lane->first_search_node + search_nodes(first)) * size);
    }
}

// Gives each test its lane and its cut, as bytes. Returns whether they all fit.
static int encode_tests(FwPredictor *p, uint8_t (*tests)[2]) {
    uint8_t *byte_rank = p->byte_ranks;
    for (Lane *lane = p->lanes; lane < p->lanes + p->n_lanes; lane++) {
        int n_distinct = *byte_rank++ = 0;
        for (uint32_t test = lane->first_test; test < lane->first_test + lane->n_tests; test++) {
            n_distinct += !n_distinct || p->edges[test] != p->edges[test - 1];
            if (lane->kind == CATEGORY || p->n_lanes > SHUFFLE_ENTRIES || n_distinct > UINT8_MAX)
                return 0;
            tests[test][0] = (uint8_t)(lane - p->lanes + SHUFFLE_ENTRIES * p->missing_left[test]);
            tests[test][1] = (uint8_t)(n_distinct - 1) ^ 128;
            *byte_rank++ = (uint8_t)n_distinct;
        }
    }
    return 1;
}

// For each group of trees: their splits from left to right or, if all are complete, level by level.
static void write_program(FwPredictor *p, uint8_t (*tests)[2]) {
    size_t mask_bytes = p->sweep->vector_bytes, width = ROW_VECTORS * mask_bytes, n_parts = p->n_step_parts;
    uint8_t *program = p->row_program;
    for (int64_t t = 0; t < p->forest.n_trees; t++) {
        const Tree *tree = &p->row_trees[t];
        uint32_t n_steps = p->row_steps[t / width];
        for (uint32_t leaf = 1; leaf <= n_steps; leaf++) {
            size_t place = n_parts == N_LEVEL_PARTS ? (leaf + n_steps + 1) >> __builtin_ffs(leaf) : leaf;
            uint8_t *step = program + (place - 1) * n_parts * width + t % width;
            step[STEP_CUT * width] = INT8_MAX;  // no rank is above it, so a spare step moves nothing
            if (leaf >= tree->n_leaves || tree->splits[leaf].from / mask_bytes == NO_LEAF)
                continue;
            step[STEP_LANE * width] = tests[tree->splits[leaf].test / mask_bytes][0];
            step[STEP_CUT * width] = tests[tree->splits[leaf].test / mask_bytes][1];
            if (n_parts > STEP_FROM)
                step[STEP_FROM * width] = (uint8_t)(tree->splits[leaf].from / mask_bytes) ^ 128;
        }
        if ((t + 1) % width == 0)
            program += n_parts * n_steps * width;
    }
}

// The row sweep's program, if it would beat the walk. Returns the cycles that it takes.
double lower_row_program(FwPredictor *p) {
    size_t width = ROW_VECTORS * p->sweep->vector_bytes, n_groups = (p->forest.n_trees + width - 1) / width;
    uint8_t (*tests)[2] = reserve(&p->passing, p->n_tests, sizeof *tests);
    p->byte_ranks = reserve(&p->kept, p->n_tests + p->n_lanes, 1);
    p->row_steps = reserve(&p->kept, n_groups, 1);
    if (!encode_tests(p, tests))
        return 0;

    // A step of complete trees looks up no rank, so shallow trees are worth filling out.
    double step_cycles = 3 + p->n_lanes / 10.0, level_step_cycles = 1.5, depth = 0, n_steps = 0;
    for (int64_t t = 0; t < p->forest.n_trees; t++)
        depth = fmax(depth, p->swept[t].depth);
    int fills = depth <= SWEEP_DEPTH && level_step_cycles * exp2(depth) < step_cycles * p->most_leaves;
    p->row_trees = fills ? lower_splits(p, 1) : p->swept;
    p->n_step_parts = fills ? N_LEVEL_PARTS : N_STEP_PARTS;
    for (int64_t t = 0; t < p->forest.n_trees; t++)
        p->row_steps[t / width] = (uint8_t)fmax(p->row_steps[t / width], p->row_trees[t].n_leaves - 1);
    for (size_t group = 0; group < n_groups; group++)
        n_steps += p->row_steps[group];

    double cycles = n_steps * (fills ? level_step_cycles : step_cycles);
    if (cycles < p->walk_cycles) {
        p->row_program = arena_take(&p->kept, p->n_step_parts * (size_t)n_steps * width);
        write_program(p, tests);
    }
    return cycles;
}
