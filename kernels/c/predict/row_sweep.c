// The sweep turned on its side, for one row: each byte of a vector follows a different tree.
//
// The row's ranks, a byte each, fill a table from which a shuffle gives every tree the one it needs. Step k
// then asks of every tree whether its leaf k claims the row, as `Split` explains. A step must wait for the
// one before it, so a group of trees fills ROW_VECTORS vectors, whose steps overlap.
// Shallow trees are filled out to complete ones instead, which need only one rank for each level.
#include "keys.h"
#include "shuffle.h"

#ifdef SHUFFLE
typedef uint8_t LeafNumber;
#include "leaves.h"

enum { GROUP_TREES = ROW_VECTORS * VECTOR_BYTES };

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

// `yes` in the bytes where a comparison holds, and `no` in the rest.
FW_INLINE vu8 pick(vi8 holds, vu8 yes, vu8 no) {
#ifdef FW_ISA_AVX2
    return (vu8)_mm256_blendv_epi8((__m256i)no, (__m256i)yes, (__m256i)holds);
#else
    return (yes & (vu8)holds) | (no & ~(vu8)holds);
#endif
}

FW_INLINE vi8 find_rank(Ranks ranks, vu8 marked_lane, const size_t n_pages, const int any_missing) {
    vu8 lane = marked_lane & (SHUFFLE_ENTRIES - 1), rank[2] = {0};
    for (size_t page = 0; page < n_pages; page++, lane -= 16) {
        rank[0] ^= look_up(ranks[0] + 16 * page, lane);
        if (any_missing)
            rank[1] ^= look_up(ranks[FW_MISSING_LEFT] + 16 * page, lane);
    }
    return (vi8)(any_missing ? pick((vi8)marked_lane < 0, rank[1], rank[0]) : rank[0]);
}

// The leaf that the row reaches in each tree of a group.
FW_INLINE void sweep_group(const vu8 *step, size_t n_steps, Ranks ranks, const size_t n_pages,
                           const int any_missing, vu8 *reached) {
    vi8 to = (vi8){0} + INT8_MIN, leaves[ROW_VECTORS];  // leaf numbers too are kept less 128
    memset(leaves, INT8_MIN, sizeof leaves);
    for (; n_steps; n_steps--, step += N_STEP_PARTS * ROW_VECTORS) {
        to += 1;
        EACH(i, ROW_VECTORS) {
            vi8 rank = find_rank(ranks, step[STEP_LANE * ROW_VECTORS + i], n_pages, any_missing);
            // Leaf `from` has claimed the row just when it, or a leaf after it, is the last claim so far.
            vi8 cut = (vi8)step[STEP_CUT * ROW_VECTORS + i], from = (vi8)step[STEP_FROM * ROW_VECTORS + i];
            vi8 claims = (rank > cut) & ~(from > leaves[i]);
            leaves[i] = (to & claims) | (leaves[i] & ~claims);
        }
    }
    EACH(i, ROW_VECTORS)
        reached[i] = (vu8)leaves[i] ^ 128;
}

// One part of the split that each tree's earlier turns lead to, chosen half against half.
FW_INLINE vu8 choose(const vu8 *steps, const vi8 *turns, const size_t level) {
    vu8 halves[SWEEP_DEPTH];
    UNROLL(128) for (size_t i = 0; i < 1u << level; i++) {
        const size_t n_completed = __builtin_ctz(i + 1);
        vu8 chosen = steps[((1u << level) - 1 + i) * N_LEVEL_PARTS * ROW_VECTORS];
        EACH(height, n_completed)
            chosen = pick(turns[level - 1 - height], chosen, halves[height]);
        halves[n_completed] = chosen;
    }
    return halves[level];
}

// As sweep_group, for complete trees.
static void sweep_levels(const vu8 *steps, size_t n_steps, Ranks ranks, size_t n_pages, int any_missing,
                         vu8 *reached) {
    vu8 leaves[ROW_VECTORS] = {0};
    vi8 turns[ROW_VECTORS][SWEEP_DEPTH] = {0};
    EACH(level, SWEEP_DEPTH) {
        if (!(n_steps >> level))
            continue;  // Clang would not unroll a loop with a second way out
        EACH(i, ROW_VECTORS) {
            vu8 lane = choose(steps + STEP_LANE * ROW_VECTORS + i, turns[i], level);
            vi8 cut = (vi8)choose(steps + STEP_CUT * ROW_VECTORS + i, turns[i], level);
            turns[i][level] = find_rank(ranks, lane, n_pages, any_missing) > cut;
            leaves[i] += leaves[i] - (vu8)turns[i][level];
        }
    }
    memcpy(reached, leaves, sizeof leaves);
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
            if (p->n_step_parts == N_LEVEL_PARTS)
                sweep_levels(steps, n_steps, ranks, n_pages, any_missing, own);
            else if (n_pages <= 2 && !any_missing)
                sweep_group(steps, n_steps, ranks, 2, 0, own);
            else if (n_pages <= 2)
                sweep_group(steps, n_steps, ranks, 2, 1, own);
            else if (n_pages <= 4 && !any_missing)
                sweep_group(steps, n_steps, ranks, 4, 0, own);
            else
                sweep_group(steps, n_steps, ranks, n_pages, any_missing, own);
            steps += n_steps * p->n_step_parts * ROW_VECTORS;
        }
        add_leaves(&p->forest, p->row_trees, p->forest.n_trees, reached, 1, row, 1, sums);
    }
}

static size_t scratch_bytes(const FwPredictor *p) {
    return p->forest.n_trees + GROUP_TREES;
}

const Kernel FW_PER_ISA(row_sweep_kernel) = {add_trees, scratch_bytes, VECTOR_BYTES, {0}};
#else
const Kernel FW_PER_ISA(row_sweep_kernel) = {0};
#endif
