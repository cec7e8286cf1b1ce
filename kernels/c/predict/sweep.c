// The sweep, for trees of up to 256 leaves. Each distinct test is made once, as a mask; a split is
// then a few logical operations for a whole tile of rows, and no branch depends on the data.
typedef unsigned char LeafNumber;
#include "leaf_pages.h"
#include "leaves.h"
#include "masks.h"

enum { TREES_PER_SUM = 32, LEAVES_PER_SUM = 2048 };  // so that their values stay in the nearest cache

FW_INLINE Mask mask_at(const Mask *masks, uint32_t offset) {
    return *(const Mask *)((const char *)masks + offset);
}

// From the bits of each row's leaf, to a byte for each row.
FW_INLINE void write_leaves(Mask *bits, Mask *leaves) {
    transpose(bits, 1, 1);
    EACH(i, 8)
        leaves[i] = bits[i];
}

// For the rows in any of eight masks, sets three bits to the number of the last. Returns those rows.
FW_INLINE Mask note_last(const Mask *m, Mask *bits) {
    Mask two_three = m[2] | m[3], six_seven = m[6] | m[7];
    Mask upper = m[4] | m[5] | six_seven;
    Mask any = m[0] | m[1] | two_three | upper;
    Mask odd_lower = m[3] | (m[1] & ~two_three);
    Mask odd_upper = m[7] | (m[5] & ~six_seven);
    bits[0] = (bits[0] & ~any) | odd_upper | (odd_lower & ~upper);
    bits[1] = (bits[1] & ~any) | six_seven | (two_three & ~upper);
    bits[2] = (bits[2] & ~any) | upper;
    return any;
}

FW_INLINE Mask claim_eight(const Split *splits, const Mask *masks, Mask *claims, size_t first, Mask *bits,
                           const int is_first) {
    Mask m[8];
    EACH(i, 8) {
        Split split = splits[first + i];
        if (is_first && !i)
            m[i] = ~(Mask){0};
        else
            m[i] = mask_at(claims, split.from) & mask_at(masks, split.test);
        claims[first + i] = m[i];
    }
    return note_last(m, bits);
}

// Finds each row's last claim, as `Split` explains: three bits within its octet, and the rest among octets.
FW_INLINE void sweep_octets(const Split *splits, const size_t n_octets, const Mask *masks, Mask *claims,
                            Mask *leaves) {
    Mask bits[8] = {0}, in_octet[SWEEP_LEAVES / 8];
    EACH(i, 8)
        in_octet[(n_octets - 1) / 8 * 8 + i] = (Mask){0};
    in_octet[0] = claim_eight(splits, masks, claims, 0, bits, 1);
    for (size_t i = 1; i < n_octets; i++)
        in_octet[i] = claim_eight(splits, masks, claims, 8 * i, bits, 0);
    note_last(in_octet, bits + 3);
    for (size_t i = 1; 8 * i < n_octets; i++) {
        Mask any = note_last(in_octet + 8 * i, bits + 3);
        bits[6] = i & 1 ? bits[6] | any : bits[6] & ~any;
        if (i & 2)
            bits[7] |= any;
    }
    write_leaves(bits, leaves);
}

// In a complete tree, the bits of a leaf's number are its turns, the first being the highest. Earlier turns
// choose each row's next among the masks of a level, half against half, and nothing needs to be stored.
// The splits go in bit-reversed order, so that only a level's last choice waits for the latest turn.
FW_INLINE void sweep_levels(const Split *splits, const Mask *masks, Mask *leaves, const size_t depth) {
    Mask bits[8] = {0};
    EACH(level, depth) {
        const size_t bit = depth - 1 - level;
        Mask halves[SWEEP_DEPTH];  // by turn: the choice for its left, until its right has one too
        UNROLL(128) for (size_t i = 0; i < 1u << level; i++) {
            const size_t reversed = (i * 0x0202020202 & 0x010884422010) % 1023 >> (8 - level);
            Mask chosen = mask_at(masks, splits[(2 * reversed + 1) << bit].test);
            const size_t n_completed = __builtin_ctz(i + 1);  // the pairs of halves that end with split i
            EACH(turn, n_completed)
                chosen = halves[turn] ^ ((halves[turn] ^ chosen) & bits[depth - 1 - turn]);
            halves[n_completed] = chosen;
        }
        bits[bit] = halves[level];
    }
    write_leaves(bits, leaves);
}

FW_INLINE void sweep_oblivious(const Split *splits, size_t n_leaves, const Mask *masks, Mask *leaves) {
    Mask bits[8] = {0};
    EACH(bit, 8)
        if (1u << bit < n_leaves)
            bits[bit] = mask_at(masks, splits[1 << bit].test);
    write_leaves(bits, leaves);
}

// Common sizes get code of their own, in which the leaf's unused bits cost nothing.
static void sweep_tree(const Tree *tree, const Mask *masks, Mask *claims, Mask *leaves) {
    size_t n_leaves = tree->n_leaves, n_octets = (n_leaves + 7) / 8;
    if (tree->is_oblivious && n_leaves > 4) {
        sweep_oblivious(tree->splits, n_leaves, masks, leaves);
    } else if (tree->is_complete) {
        EACH(depth, SWEEP_DEPTH + 1)
            if (n_leaves == 1u << depth)
                sweep_levels(tree->splits, masks, leaves, depth);
    } else if (n_octets == 2) {
        sweep_octets(tree->splits, 2, masks, claims, leaves);
    } else if (n_octets == 4) {
        sweep_octets(tree->splits, 4, masks, claims, leaves);
    } else {
        sweep_octets(tree->splits, n_octets, masks, claims, leaves);
    }
}

typedef struct {
    Reader reader;
    Mask claims[NO_LEAF + 1], leaves[TREES_PER_SUM][8];
    Mask masks[];
} Scratch;

// A lane may spill onto the masks of later lanes, which are not yet made, or past the last.
static size_t scratch_bytes(const FwPredictor *p) {
    return sizeof(Scratch) + (p->n_tests + SETS_PER_TABLE) * sizeof(Mask);
}

#ifdef SHUFFLE
// A tree's values are looked up once the next tree is swept, so that the look-ups never wait for its leaves.
FW_INLINE void add_by_shuffles(const FwPredictor *p, size_t n_rows, char *sums, Scratch *scratch,
                               const size_t size) {
    const uint8_t *pages = p->leaf_pages;
    const Tree *tree = p->swept, *end = tree + p->forest.n_trees;
    size_t n_slices = (n_rows + VECTOR_BYTES - 1) / VECTOR_BYTES;
    vu8 held[8 * sizeof(double)] = {0};
    sweep_tree(tree, scratch->masks, scratch->claims, scratch->leaves[0]);
    for (int turn = 0; tree < end;) {
        int32_t output = tree->output;
        copy_sums(sums + output * size, p->forest.n_outputs, n_rows, held, size, 1);
        for (; tree < end && tree->output == output; tree++, turn = !turn) {
            sweep_tree(tree + 1, scratch->masks, scratch->claims, scratch->leaves[!turn]);
            const vu8 *leaves = (const vu8 *)scratch->leaves[turn];
            pages = add_leaf_pages(tree, pages, leaves, n_slices, held, scratch->masks, size);
        }
        copy_sums(sums + output * size, p->forest.n_outputs, n_rows, held, size, 0);
    }
}
#endif

// A few trees are swept, and then their values are loaded one by one.
static void add_by_loads(const FwPredictor *p, size_t n_rows, void *sums, Scratch *scratch) {
    const FwForest *f = &p->forest;
    for (const Tree *first = p->swept, *tree = first, *end = first + f->n_trees; first < end; first = tree) {
        const Tree *limit = first + at_most(TREES_PER_SUM, end - first);
        for (size_t n_leaves = 0; tree < limit && n_leaves < LEAVES_PER_SUM; tree++) {
            sweep_tree(tree, scratch->masks, scratch->claims, scratch->leaves[tree - first]);
            n_leaves += tree->n_leaves;
        }
        add_leaves(f, first, tree - first, (const LeafNumber *)scratch->leaves, TILE, 0, n_rows, sums);
    }
}

static void add_trees(const FwPredictor *p, const Rows *rows, int n_rows, void *sums, void *space) {
    Scratch *scratch = space;
    make_masks(p, rows, n_rows, &scratch->reader, scratch->masks);
    scratch->claims[NO_LEAF] = (Mask){0};
#ifdef SHUFFLE
    if (p->leaf_pages && n_rows >= VECTOR_BYTES / 2) {
        if (p->forest.double_sums)
            add_by_shuffles(p, n_rows, sums, scratch, sizeof(double));
        else
            add_by_shuffles(p, n_rows, sums, scratch, sizeof(float));
        return;
    }
#endif
    add_by_loads(p, n_rows, sums, scratch);
}

const Kernel FW_PER_ISA(sweep_kernel) = {add_trees, scratch_bytes, VECTOR_BYTES, LEAF_PAGES};
