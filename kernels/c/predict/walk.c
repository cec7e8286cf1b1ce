// The walk, for deep trees and for few rows. Many rows go down one tree side by side, or one row
// down many trees. A step does not branch, and one that is at a leaf stays there.
#include "columns.h"

typedef uint32_t LeafNumber;
#include "leaves.h"

enum {
    BLOCKS = 16,           // of WAYS each, that take a step in turn
    HOT_LEVELS = 11,       // of a tree that many rows go down, these are near enough to need no prefetch
    HOT_LEAVES = 1 << 14,  // and so is all of a tree this small, if the rows are about as many
    LEAVES_PER_SUM = 2048,
};

// Constants in each copy of the step. Only a careful one heeds missing values and categories.
typedef struct {
    int wide, as_float, careful;
} Variant;

typedef struct {
    uint32_t at[WAYS], number;
} Block;

typedef struct {
    Reader reader;
    LeafNumber leaves[LEAVES_PER_SUM + WALK_TILE];
    _Alignas(CACHE_LINE) char keys[];
} Scratch;

// A node is twice as large as a key.
static size_t key_bytes(const FwPredictor *p) {
    return p->wide ? 8 : 4;
}

// A block's keys lie as [lane + 1][way]. The first are 0, and are the ones that leaves test.
static size_t block_bytes(const FwPredictor *p) {
    return (p->n_lanes + 1) * WAYS * key_bytes(p);
}

FW_INLINE uint64_t make_key(const FwPredictor *p, const Lane *lane, double x) {
    if (lane->kind == CATEGORY)
        return category_key(&p->forest, x);
    uint64_t key = p->walk_comparison == FW_QUANTIZED ? rank_of(p, lane, x) : number_key(p, x);
    return isnan(x) ? MISSING_KEY : key;
}

FW_INLINE void write_key(const int wide, void *keys, size_t lane, const size_t n_ways, uint64_t key) {
    EACH(way, n_ways) {
        if (wide)
            ((uint64_t *)keys)[(lane + 1) * WAYS + way] = key;
        else
            ((uint32_t *)keys)[(lane + 1) * WAYS + way] = (uint32_t)key;
    }
}

// The keys of WAYS rows at a time, lane by lane. Returns whether any value is missing.
static int make_block_keys(const FwPredictor *p, const Rows *rows, size_t n_rows, Reader *reader,
                           char *keys) {
    const FwPredictor copy = *p;  // which no store can change, so that its choices are made outside the loops
    size_t stride = block_bytes(p);
    int any_missing = 0;
    open_tile(reader, rows, n_rows);
    for (size_t i = 0; i < copy.n_lanes; i++) {
        const Lane lane = copy.lanes[i];
        Column column = read_column(reader, p, p->lanes + i);
        if (!copy.wide && copy.walk_comparison == FW_FLINT && lane.kind != CATEGORY) {  // the usual case
            const float *x = column.values;
            for (size_t block = 0; block < n_rows / WAYS; block++, x += WAYS) {
                uint32_t *restrict to = (uint32_t *)(keys + block * stride) + (i + 1) * WAYS;
                for (size_t way = 0; way < WAYS; way++) {
                    to[way] = flint32(x[way]) | -(uint32_t)(x[way] != x[way]);
                    any_missing |= x[way] != x[way];
                }
            }
            continue;
        }
        for (size_t row = 0; row < n_rows; row++) {
            double x = value_at(&column, row);
            any_missing |= x != x;
            write_key(copy.wide, keys + row / WAYS * stride + row % WAYS * key_bytes(&copy), i, 1,
                      make_key(&copy, &lane, x));
        }
    }
    return any_missing;
}

// One row's keys, in every way of a block. Returns whether any value is missing.
static int make_row_keys(const FwPredictor *p, const Rows *rows, size_t row, void *restrict keys) {
    int any_missing = 0;
    for (size_t i = 0; i < p->n_lanes; i++) {
        const Lane *lane = &p->lanes[i];
        double x = read_value(&p->forest, rows, row, lane->feature, lane->kind);
        any_missing |= x != x;
        write_key(p->wide, keys, i, WAYS, make_key(p, lane, x));
    }
    return any_missing;
}

FW_INLINE size_t set_goes_right(const FwForest *f, unsigned flags, uint64_t cut, uint64_t key) {
    if (!(flags & FW_CATEGORICAL))
        return flags & CUT_IS_KEY ? key != cut : cut >> at_most(LAST_MASK_BIT, key) & 1;
    if (key == MISSING_CATEGORY)
        return !(flags & FW_MISSING_LEFT);
    uint64_t code = key - FIRST_CATEGORY, n_words = f->set_start[cut + 1] - f->set_start[cut];
    return code / 32 >= n_words || !(f->set_words[f->set_start[cut] + code / 32] >> code % 32 & 1);
}

FW_INLINE int float_goes_right(uint64_t key, uint64_t cut, int are_doubles) {
    union {
        uint64_t bits;
        double whole;
        float lower_half;
    } x = {key}, t = {cut};
    return are_doubles ? !(x.whole <= t.whole) : !(x.lower_half <= t.lower_half);
}

FW_INLINE WideNode node_at(const void *nodes, size_t at, int wide) {
    if (wide)
        return ((const WideNode *)nodes)[at];
    return (WideNode){((const NarrowNode *)nodes)[at].cut, ((const NarrowNode *)nodes)[at].link};
}

FW_INLINE size_t step(const FwPredictor *p, const void *nodes, size_t at, const void *keys, size_t way,
                      const Variant v) {
    WideNode node = node_at(nodes, at, v.wide);
    uint64_t key = v.wide ? ((const uint64_t *)keys + way)[(uint32_t)node.link]
                          : ((const uint32_t *)keys + way)[(uint16_t)node.link];
    size_t right =
        v.as_float ? float_goes_right(key, node.cut, v.wide && p->forest.double_input) : key > node.cut;
    unsigned flags = v.careful ? p->node_flags[at] : 0, missing_left = flags & FW_MISSING_LEFT;
    right &= ~((key == (v.wide ? MISSING_KEY : (uint32_t)MISSING_KEY)) & missing_left);
    if (v.careful && flags >= FW_CATEGORICAL)
        right = set_goes_right(&p->forest, flags, node.cut, key);
    return at + (node.link >> (v.wide ? 32 : 16)) + right;
}

// The usual step is six x86 instructions, with three loads. Compilers make ten, and run out of registers.
#if defined(__x86_64__) && !defined(FW_ISA_PORTABLE)
#define STEP(way)                                                                                      \
    if (v.wide || v.as_float || v.careful)                                                             \
        at[way] = step(p, nodes, at[way], keys, way, v);                                               \
    else                                                                                               \
        __asm__("movl 4(%3,%0,8), %k2; movzwl %w2, %k1; shrl $16, %k2; movl 4*" #way "(%4,%1,4), %k1;" \
                "cmpl %k1, (%3,%0,8); adc %2, %0"                                                      \
                : "+r"(at[way]), "=&r"((size_t){0}), "=&r"((size_t){0})                                \
                : "r"(nodes), "r"(keys)                                                                \
                : "cc")
#else
#define STEP(way) at[way] = step(p, nodes, at[way], keys, way, v)
#endif

// Takes each block some steps down, in registers, and prefetches the nodes that it reaches.
FW_INLINE void advance_as(const FwPredictor *p, Block *block, size_t n_blocks, const char *all_keys,
                          size_t stride, int n_steps, const Variant v) {
    const char *nodes = p->nodes;
    for (const Block *end = block + n_blocks; block < end; block++) {
        const char *keys = all_keys + block->number * stride;
        size_t at[WAYS];
        EACH(way, WAYS)
            at[way] = block->at[way];
        for (int i = n_steps; i--;) {
            _Static_assert(WAYS == 8, "a STEP for each way");
            STEP(0);
            STEP(1);
            STEP(2);
            STEP(3);
            STEP(4);
            STEP(5);
            STEP(6);
            STEP(7);
        }
        EACH(way, WAYS)
            block->at[way] = (uint32_t)at[way];
        EACH(way, WAYS)
            __builtin_prefetch(nodes + at[way] * (v.wide ? sizeof(WideNode) : sizeof(NarrowNode)));
    }
}

// Block number i reads the keys at i * stride bytes.
static void advance(const FwPredictor *p, int any_missing, Block *blocks, size_t n_blocks, const char *keys,
                    size_t stride, int n_steps) {
    size_t variant = 4 * p->wide + 2 * (p->walk_comparison == FW_FLOAT) + (any_missing || p->has_categories);
    EACH(i, 8)
        if (i == variant)
            advance_as(p, blocks, n_blocks, keys, stride, n_steps, (Variant){i & 4, i & 2, i & 1});
}

// Notes the leaves reached, and keeps only the blocks that have further to go.
FW_INLINE size_t retire(const void *nodes, Block *blocks, size_t n_blocks, LeafNumber *leaves,
                        const int wide) {
    size_t n_left = 0;
    for (const Block *block = blocks; block < blocks + n_blocks; block++) {
        LeafNumber *reached = leaves + (size_t)block->number * WAYS;
        uint64_t links = 0;
        EACH(way, WAYS) {
            WideNode node = node_at(nodes, block->at[way], wide);
            links |= node.link;
            reached[way] = (LeafNumber)node.cut;
        }
        blocks[n_left] = *block;
        n_left += links != 0;
    }
    return n_left;
}

// The ways are consecutive rows in one tree or, if stride is 0, consecutive trees for one row.
// The first `hot` levels are taken at a run; below them, blocks take turns while their nodes are fetched.
static void walk(const FwPredictor *p, int any_missing, const Tree *trees, const char *keys, size_t stride,
                 size_t n_blocks, int hot, LeafNumber *leaves) {
    Block blocks[BLOCKS];
    for (size_t i = 0; i < n_blocks; i++) {
        blocks[i].number = (uint32_t)i;
        EACH(way, WAYS)
            blocks[i].at[way] = trees[stride ? 0 : i * WAYS + way].root;
    }
    advance(p, any_missing, blocks, n_blocks, keys, stride, hot);
    for (int depth = p->usual_depth - hot; n_blocks; depth = 2) {
        while (depth--)
            advance(p, any_missing, blocks, n_blocks, keys, stride, 1);
        n_blocks = p->wide ? retire(p->nodes, blocks, n_blocks, leaves, 1)
                           : retire(p->nodes, blocks, n_blocks, leaves, 0);
    }
}

// Brings share `i` of some memory into the cache, unless the rows are too few to touch most of it.
static void prefetch_share(const void *start, size_t bytes, size_t i, size_t n_shares) {
    size_t n_lines = bytes / CACHE_LINE / n_shares + 1;
    if (n_lines > 4 * BLOCKS * WAYS)
        return;
    for (size_t line = i * n_lines; line < (i + 1) * n_lines; line++) {
        __builtin_prefetch((const void *)((uintptr_t)start + line * CACHE_LINE), 0, 2);
        __asm__ volatile("");  // or GCC drops the call, as having no effect
    }
}

static void walk_rows(const FwPredictor *p, const Rows *rows, size_t n_rows, void *sums, Scratch *scratch) {
    char *keys = scratch->keys;
    LeafNumber *leaves = scratch->leaves;
    const FwForest *f = &p->forest;
    size_t stride = block_bytes(p), n_blocks = n_rows / WAYS, n_walks = (n_blocks + BLOCKS - 1) / BLOCKS;
    int any_missing = 0;
    for (size_t block = 0; block < n_blocks; block++)
        memset(keys + block * stride, 0, WAYS * key_bytes(p));
    for (size_t row = 0; row < n_rows; row += TILE) {
        Rows tile = *rows;
        tile.data += (int64_t)row * rows->row_stride;
        any_missing |= make_block_keys(p, &tile, at_most(TILE, n_rows - row), &scratch->reader,
                                       keys + row / WAYS * stride);
    }
    for (const Tree *first = p->trees, *tree = first, *end = first + f->n_trees; first < end; first = tree) {
        for (size_t used = 0; tree < end && used < LEAVES_PER_SUM; used += n_rows, tree++)
            for (size_t i = 0, block = 0; i < n_walks; i++, block += BLOCKS) {
                size_t node_bytes = 2 * key_bytes(p), n = at_most(BLOCKS, n_blocks - block);
                int all_hot = tree->n_leaves <= at_most(HOT_LEAVES, 4 * n_rows);
                int hot = all_hot || p->usual_depth < HOT_LEVELS ? p->usual_depth : HOT_LEVELS;
                prefetch_share(tree->values, tree->n_leaves * leaf_bytes(f), i, n_walks);
                prefetch_share((char *)p->nodes + tree[1].root * node_bytes,
                               2 * tree[1].n_leaves * node_bytes, i, n_walks);
                walk(p, any_missing, tree, keys + block * stride, stride, n, hot,
                     leaves + used + block * WAYS);
            }
        add_leaves(f, first, tree - first, leaves, n_rows, 0, n_rows, sums);
    }
}

static void walk_row(const FwPredictor *p, const Rows *rows, size_t row, void *sums, Scratch *scratch) {
    char *keys = scratch->keys;
    LeafNumber *leaves = scratch->leaves;
    memset(keys, 0, WAYS * key_bytes(p));
    int any_missing = make_row_keys(p, rows, row, keys);
    for (int64_t first = 0; first < p->forest.n_trees; first += BLOCKS * WAYS) {
        size_t n_trees = at_most(BLOCKS * WAYS, p->forest.n_trees - first);
        walk(p, any_missing, p->trees + first, keys, 0, (n_trees + WAYS - 1) / WAYS, 0, leaves);
        add_leaves(&p->forest, p->trees + first, n_trees, leaves, 1, row, 1, sums);
    }
}

static size_t scratch_bytes(const FwPredictor *p) {
    return sizeof(Scratch) + p->tile_rows / WAYS * block_bytes(p);
}

static void add_trees(const FwPredictor *p, const Rows *rows, int n_rows, void *sums, void *scratch) {
    int n_together = n_rows < 8 * WAYS ? 0 : n_rows / WAYS * WAYS;
    if (n_together)
        walk_rows(p, rows, n_together, sums, scratch);
    for (int row = n_together; row < n_rows; row++)
        walk_row(p, rows, row, sums, scratch);
}

const Kernel FW_PER_ISA(walk_kernel) = {add_trees, scratch_bytes, VECTOR_BYTES, {0}};
