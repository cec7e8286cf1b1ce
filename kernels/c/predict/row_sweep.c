// The sweep turned on its side, for one row: each byte of a vector follows a different tree. The
// row's ranks, a byte each, fill a table from which a shuffle gives every tree the one it needs.
#include "keys.h"
#include "shuffle.h"

#ifdef SHUFFLE
typedef uint8_t LeafNumber;
#include "leaves.h"

enum { TREES_PER_SUM = 512 };

// Each lane's rank, by the side that missing values take. Kept less 128, as x86 compares only signed bytes.
typedef uint8_t Ranks[2][SHUFFLE_ENTRIES];

// Returns whether any value is missing.
static int fill_pages(const FwPredictor *p, const Rows *rows, int row, Ranks ranks) {
    int any_missing = 0;
    memset(ranks, 0, sizeof(Ranks));
    for (size_t i = 0; i < p->n_lanes; i++) {
        const Lane *lane = &p->lanes[i];
        double x = read_value(&p->forest, rows, row, lane->feature, lane->kind);
        uint8_t rank = p->byte_ranks[lane->first_test + i + rank_of(p, lane, x)];
        ranks[0][i] = (isnan(x) ? UINT8_MAX : rank) ^ 128;
        ranks[FW_MISSING_LEFT][i] = (isnan(x) ? 0 : rank) ^ 128;
        any_missing |= isnan(x) != 0;
    }
    for (int side = 0; side <= any_missing; side++)
        for (size_t i = p->n_lanes; i-- > 16;) ranks[side][i] ^= ranks[side][i - 16];
    return any_missing;
}

FW_INLINE vu8 find_rank(const uint8_t *pages, vu8 lane, const size_t n_pages) {
    vu8 rank = look_up(pages, lane);
    for (size_t page = 1; page < n_pages; page++) rank ^= look_up(pages + 16 * page, lane -= 16);
    return rank;
}

FW_INLINE vu8 sweep_trees(const vu8 *step, size_t n_steps, Ranks ranks, const size_t n_pages, const int any_missing) {
    vi8 leaf = (vi8){0} + INT8_MIN, to = leaf;  // leaf numbers too are kept less 128
#pragma GCC unroll 2
    for (; n_steps; n_steps--, step += N_STEP_PARTS) {
        vu8 lane = step[STEP_LANE] & (SHUFFLE_ENTRIES - 1), rank = find_rank(ranks[0], lane, n_pages);
        if (any_missing) rank ^= (rank ^ find_rank(ranks[FW_MISSING_LEFT], lane, n_pages)) & (vu8)(lane != step[STEP_LANE]);
        to += 1;
        // Leaf `from` has claimed the row just when it, or a leaf after it, is the last claim so far.
        vi8 claims = ((vi8)rank > (vi8)step[STEP_CUT]) & ~((vi8)step[STEP_FROM] > leaf);
        leaf = (to & claims) | (leaf & ~claims);
    }
    return (vu8)leaf ^ 128;
}

static void add_trees(const FwPredictor *p, const Rows *rows, int n_rows, void *sums, void *scratch) {
    uint8_t *leaves = scratch;
    size_t n_pages = (p->n_lanes + 15) / 16;
    for (int row = 0; row < n_rows; row++) {
        Ranks ranks;
        int any_missing = fill_pages(p, rows, row, ranks);
        const vu8 *steps = (const vu8 *)p->row_program;
        for (int64_t first = 0; first < p->forest.n_trees; first += TREES_PER_SUM) {
            size_t n_trees = at_most(TREES_PER_SUM, p->forest.n_trees - first);
            for (size_t t = 0; t < n_trees; t += VECTOR_BYTES) {
                size_t n = p->row_steps[(first + t) / VECTOR_BYTES];
                vu8 *reached = (vu8 *)(leaves + t);
                if (n_pages <= 2 && !any_missing) *reached = sweep_trees(steps, n, ranks, 2, 0);
                else if (n_pages <= 2) *reached = sweep_trees(steps, n, ranks, 2, 1);
                else if (n_pages <= 4 && !any_missing) *reached = sweep_trees(steps, n, ranks, 4, 0);
                else *reached = sweep_trees(steps, n, ranks, n_pages, any_missing);
                steps += n * N_STEP_PARTS;
            }
            add_leaves(&p->forest, p->swept + first, n_trees, leaves, 1, row, 1, sums);
        }
    }
}

static size_t scratch_bytes(const FwPredictor *p) { return (void)p, TREES_PER_SUM; }

const Kernel FW_PER_ISA(row_sweep_kernel) = {add_trees, scratch_bytes, VECTOR_BYTES, {0}};
#else
const Kernel FW_PER_ISA(row_sweep_kernel) = {0};
#endif
