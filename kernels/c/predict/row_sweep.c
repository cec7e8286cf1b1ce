// The sweep turned on its side, for one row: each byte of a vector follows a different tree.
//
// The row's ranks, a byte each, fill a table from which a shuffle gives every tree the one it needs. Step k
// then asks of every tree whether its leaf k claims the row, as `Split` explains. A step must wait for the
// one before it, so a group of trees fills ROW_VECTORS vectors, whose steps overlap.
#include "keys.h"
#include "shuffle.h"

#ifdef SHUFFLE
typedef uint8_t LeafNumber;
#include "leaves.h"

enum { ROW_VECTORS = ROW_VECTORS_OF(VECTOR_BYTES), GROUP_TREES = ROW_VECTORS * VECTOR_BYTES };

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
        for (size_t i = p->n_lanes; i-- > 16;)
            ranks[side][i] ^= ranks[side][i - 16];
    return any_missing;
}

FW_INLINE vu8 find_rank(const uint8_t *pages, vu8 lane, const size_t n_pages) {
    vu8 rank = look_up(pages, lane);
    for (size_t page = 1; page < n_pages; page++)
        rank ^= look_up(pages + 16 * page, lane -= 16);
    return rank;
}

// The leaf that the row reaches in each tree of a group.
FW_INLINE void sweep_group(const vu8 *step, size_t n_steps, Ranks ranks, const size_t n_pages,
                           const int any_missing, vu8 *reached) {
    vi8 to = (vi8){0} + INT8_MIN, leaves[ROW_VECTORS];  // leaf numbers too are kept less 128
    EACH(i, ROW_VECTORS)
        leaves[i] = to;
    for (; n_steps; n_steps--, step += N_STEP_PARTS * ROW_VECTORS) {
        to += 1;
        EACH(i, ROW_VECTORS) {
            vu8 marked_lane = step[STEP_LANE * ROW_VECTORS + i], lane = marked_lane & (SHUFFLE_ENTRIES - 1);
            vu8 rank = find_rank(ranks[0], lane, n_pages);
            if (any_missing)
                rank ^=
                    (rank ^ find_rank(ranks[FW_MISSING_LEFT], lane, n_pages)) & (vu8)(lane != marked_lane);
            // Leaf `from` has claimed the row just when it, or a leaf after it, is the last claim so far.
            vi8 cut = (vi8)step[STEP_CUT * ROW_VECTORS + i], from = (vi8)step[STEP_FROM * ROW_VECTORS + i];
            vi8 claims = ((vi8)rank > cut) & ~(from > leaves[i]);
            leaves[i] = (to & claims) | (leaves[i] & ~claims);
        }
    }
    EACH(i, ROW_VECTORS)
        reached[i] = (vu8)leaves[i] ^ 128;
}

static void add_trees(const FwPredictor *p, const Rows *rows, int n_rows, void *sums, void *reached) {
    size_t n_pages = (p->n_lanes + 15) / 16;
    for (int row = 0; row < n_rows; row++) {
        Ranks ranks;
        int any_missing = fill_pages(p, rows, row, ranks);
        const vu8 *steps = (const vu8 *)p->row_program;
        for (int64_t first = 0; first < p->forest.n_trees; first += GROUP_TREES) {
            size_t n_steps = p->row_steps[first / GROUP_TREES];
            vu8 *own = (vu8 *)((LeafNumber *)reached + first);
            if (n_pages <= 2 && !any_missing)
                sweep_group(steps, n_steps, ranks, 2, 0, own);
            else if (n_pages <= 2)
                sweep_group(steps, n_steps, ranks, 2, 1, own);
            else if (n_pages <= 4 && !any_missing)
                sweep_group(steps, n_steps, ranks, 4, 0, own);
            else
                sweep_group(steps, n_steps, ranks, n_pages, any_missing, own);
            steps += n_steps * N_STEP_PARTS * ROW_VECTORS;
        }
        add_leaves(&p->forest, p->swept, p->forest.n_trees, reached, 1, row, 1, sums);
    }
}

static size_t scratch_bytes(const FwPredictor *p) {
    return p->forest.n_trees + GROUP_TREES;
}

const Kernel FW_PER_ISA(row_sweep_kernel) = {add_trees, scratch_bytes, VECTOR_BYTES, {0}};
#else
const Kernel FW_PER_ISA(row_sweep_kernel) = {0};
#endif
