// Every draw's sum of trees for a tile of rows.
//
// A tree keeps its shape for many draws, so the rows are routed once for each shape. The draws then go eight
// at a time: a leaf's eight values lie side by side, and a row adds them with one look-up. Where a tree
// changes shape within the eight, each shape has zeros for the other's draws. So every sum still runs in tree
// order, and equals a plain walk's to the bit.
#include <stdbool.h>

#include "lanes.h"
#include "sampler.h"

enum {
    BLOCK = 8,  // draws
    BLOCK_VECTORS = BLOCK / LANES64,
    WORDS = FW_TILE / 64,
    MOST_LEAVES = 256,  // that a byte can number
    MAX_PARTS = 48,     // that are added to a row while its sums stay in registers
    TABLE_LEAVES = 1024,
    FEW_ROWS = 3,
};

typedef struct {
    uint64_t word[WORDS];
} Bits;  // one for each row

typedef struct {
    vf64 vector[BLOCK_VECTORS];
} Block;

// The leaf of each row in the shape that a tree last had.
typedef struct {
    uint8_t leaf[FW_TILE];
    int64_t shape;
} Route;

typedef struct {
    _Alignas(64) Block sum[FW_TILE];
    // The parts that wait to be added: their leaves' values, and the byte at which each row finds its own.
    Block table[TABLE_LEAVES];
    uint16_t offset[MAX_PARTS][FW_TILE + 32];  // padded, to spread them over the cache's sets
    int n_parts, n_leaves;

    const FwPosterior *posterior;
    int n_rows, n_words;
    Bits *goes_right;  // for each test
    Route *route;      // for each tree
    int32_t *leaf_in_shape;
} Tile;

// The rows that have each code of one feature.
typedef struct {
    int feature;
    Bits *rows, missing;
    uint32_t *present;  // a bit for each code; the others' rows are not set
} Codes;

static void list_codes(const Tile *tile, const double *x, Codes *codes) {
    int64_t n_words = tile->posterior->most_set_words;
    memset(codes->present, 0, n_words * sizeof(uint32_t));
    codes->missing = (Bits){0};
    for (int row = 0; row < tile->n_rows; row++) {
        codes->missing.word[row / 64] |= (uint64_t)(x[row] != x[row]) << row % 64;
        if (!(x[row] >= 0 && x[row] < 32.0 * (double)n_words))
            continue;
        size_t code = (size_t)x[row];
        if (!(codes->present[code / 32] >> code % 32 & 1))
            codes->rows[code] = (Bits){0};
        codes->present[code / 32] |= 1u << code % 32;
        codes->rows[code].word[row / 64] |= 1ull << row % 64;
    }
}

static void test_codes(const FwPosterior *posterior, int64_t test, const Codes *codes, Bits *right) {
    Bits left = posterior->flags[test] & FW_MISSING_LEFT ? codes->missing : (Bits){0};
    const uint32_t *set = posterior->set_words + posterior->set_start[test];
    for (int64_t i = 0; i < posterior->set_start[test + 1] - posterior->set_start[test]; i++)
        for (uint32_t rest = set[i] & codes->present[i]; rest; rest &= rest - 1)
            for (int w = 0; w < WORDS; w++)
                left.word[w] |= codes->rows[32 * i + __builtin_ctz(rest)].word[w];
    for (int w = 0; w < WORDS; w++)
        right->word[w] = ~left.word[w];
}

static void test_numbers(const Tile *tile, int64_t test, const double *x, Bits *right) {
    double cut = tile->posterior->threshold[test];
    bool missing_left = tile->posterior->flags[test] & FW_MISSING_LEFT;
    for (int w = 0; w < tile->n_words; w++) {
        const vf64 *own = (const vf64 *)(x + 64 * w);
        uint64_t bits = 0;
        for (int i = 0; i < 64 / LANES64; i++)
            bits |= true_bits(missing_left ? own[i] > cut : ~(own[i] <= cut)) << i * LANES64;
        right->word[w] = bits;
    }
}

static void run_tests(const Tile *tile, const double *x, Codes *codes) {
    const FwPosterior *posterior = tile->posterior;
    for (int64_t test = 0; test < posterior->n_tests; test++) {
        int feature = posterior->feature[test];
        const double *column = x + (size_t)feature * tile->n_words * 64;
        if (!(posterior->flags[test] & FW_CATEGORICAL)) {
            test_numbers(tile, test, column, &tile->goes_right[test]);
            continue;
        }
        if (codes->feature != feature)
            list_codes(tile, column, codes);
        codes->feature = feature;
        test_codes(posterior, test, codes, &tile->goes_right[test]);
    }
}

// Each row holds the leftmost leaf below the node that it has reached. A split sends on those that go right.
FW_INLINE void route_words(const Tile *tile, int64_t shape, int first_word, int n_words, uint8_t *leaves) {
    enum { WORD_VECTORS = 64 / LANES8 };
    const FwPosterior *posterior = tile->posterior;
    const FwSplit *end = posterior->splits + posterior->split_start[shape + 1];
    vu8 leaf[4 * WORD_VECTORS];
    for (int k = 0; k < n_words * WORD_VECTORS; k++)
        leaf[k] = (vu8){0} + (uint8_t)posterior->first_leaf[shape];
    for (const FwSplit *split = posterior->splits + posterior->split_start[shape]; split < end; split++) {
        const uint64_t *right = tile->goes_right[split->test].word + first_word;
        uint8_t from = (uint8_t)split->from, change = (uint8_t)(split->to - split->from);
        for (int k = 0; k < n_words * WORD_VECTORS; k++)
            leaf[k] +=
                (vu8)(leaf[k] == from) & bytes_of_bits(right[k / WORD_VECTORS], k % WORD_VECTORS) & change;
    }
    memcpy(leaves + 64 * first_word, leaf, 64 * n_words);
}

static void route(const Tile *tile, int64_t shape, uint8_t *leaves) {
    int word = 0;
    for (; word + 4 <= tile->n_words; word += 4)
        route_words(tile, shape, word, 4, leaves);
    for (; word < tile->n_words; word++)
        route_words(tile, shape, word, 1, leaves);
}

FW_INLINE void add_to_rows(Tile *tile, int first, int n_rows) {
    Block sum[8];
    for (int row = 0; row < n_rows; row++)
        for (int k = 0; k < BLOCK_VECTORS; k++)
            sum[row].vector[k] = tile->sum[first + row].vector[k];
    for (int part = 0; part < tile->n_parts; part++)
        for (int row = 0; row < n_rows; row++) {
            const Block *leaf = (const Block *)((const char *)tile->table + tile->offset[part][first + row]);
            for (int k = 0; k < BLOCK_VECTORS; k++)
                sum[row].vector[k] += leaf->vector[k];
        }
    for (int row = 0; row < n_rows; row++)
        for (int k = 0; k < BLOCK_VECTORS; k++)
            tile->sum[first + row].vector[k] = sum[row].vector[k];
}

static void add_parts(Tile *tile) {
    enum { TOGETHER = 8 / BLOCK_VECTORS };  // rows, so that eight additions are under way at once
    for (int first = 0; first < tile->n_rows; first += TOGETHER)
        add_to_rows(tile, first, TOGETHER);
    tile->n_parts = tile->n_leaves = 0;
}

static const double ZEROS[MOST_LEAVES];

// One tree in the draws of a block.
typedef struct {
    int32_t shape[BLOCK];
    const double *values[BLOCK];
} Versions;

// The leaves of one shape, with zeros in the draws where the tree has another.
FW_INLINE void fill_table(const Versions *tree, int32_t shape, int n_leaves, Block *table) {
    const double *values[BLOCK];
    for (int d = 0; d < BLOCK; d++) {
        uintptr_t own = -(uintptr_t)(tree->shape[d] == shape);  // a branch here could not be guessed
        values[d] = (const double *)(((uintptr_t)tree->values[d] & own) | ((uintptr_t)ZEROS & ~own));
    }
    for (int leaf = 0; leaf < n_leaves; leaf++)
        for (int k = 0; k < BLOCK_VECTORS; k++) {
            vf64 lanes = {0};
            for (int i = 0; i < LANES64; i++)
                lanes[i] = values[k * LANES64 + i][leaf];
            table[leaf].vector[k] = lanes;
        }
}

// Begins a part of one shape. Returns the size of its table.
static int begin_part(Tile *tile, const Versions *tree, int32_t shape, int n_leaves,
                      const uint8_t *restrict leaves) {
    if (tile->n_parts == MAX_PARTS || tile->n_leaves + n_leaves > TABLE_LEAVES)
        add_parts(tile);
    fill_table(tree, shape, n_leaves, tile->table + tile->n_leaves);
    uint16_t *restrict offset = tile->offset[tile->n_parts++], first = (uint16_t)tile->n_leaves;
    for (size_t row = 0, end = 64 * (size_t)tile->n_words; row < end; row++)
        offset[row] = (uint16_t)((first + leaves[row]) * sizeof(Block));
    tile->n_leaves += n_leaves;
    return n_leaves;
}

// Gives the latest part, whose table has `size` leaves, a copy of that table for each leaf of another shape.
// A row then takes both shapes' values with one look-up.
static int extend_part(Tile *tile, const Versions *tree, int32_t shape, int n_leaves,
                       const uint8_t *restrict leaves, int size) {
    Block own[MOST_LEAVES], *table = tile->table + tile->n_leaves - size;
    fill_table(tree, shape, n_leaves, own);
    for (int leaf = n_leaves - 1; leaf >= 0; leaf--)
        for (int i = 0; i < size; i++)
            for (int k = 0; k < BLOCK_VECTORS; k++)
                table[leaf * size + i].vector[k] = table[i].vector[k] + own[leaf].vector[k];
    uint16_t *restrict offset = tile->offset[tile->n_parts - 1], apart = (uint16_t)(size * sizeof(Block));
    for (size_t row = 0, end = 64 * (size_t)tile->n_words; row < end; row++)
        offset[row] += leaves[row] * apart;
    tile->n_leaves += size * (n_leaves - 1);
    return size * n_leaves;
}

static int32_t find_leaf(const Tile *tile, int32_t shape, int row) {
    const FwPosterior *posterior = tile->posterior;
    int32_t leaf = posterior->first_leaf[shape];
    for (int64_t i = posterior->split_start[shape]; i < posterior->split_start[shape + 1]; i++) {
        FwSplit split = posterior->splits[i];
        int32_t goes_right = tile->goes_right[split.test].word[row / 64] >> row % 64 & 1;
        leaf += (split.to - split.from) & -(goes_right & (leaf == split.from));
    }
    return leaf;
}

// For a shape with more leaves than a byte can number.
static void add_slowly(Tile *tile, const Versions *tree, int32_t shape) {
    add_parts(tile);
    for (int row = 0; row < tile->n_rows; row++) {
        int32_t leaf = find_leaf(tile, shape, row);
        for (int d = 0; d < BLOCK; d++)
            if (tree->shape[d] == shape)
                tile->sum[row].vector[d / LANES64][d % LANES64] += tree->values[d][leaf];
    }
}

static void add_tree(Tile *tile, const Versions *tree, Route *last) {
    const int64_t *split_start = tile->posterior->split_start;
    int size = 0;  // of the table of this tree's latest part
    for (unsigned left = (1 << BLOCK) - 1; left;) {
        int32_t shape = tree->shape[__builtin_ctz(left)];
        for (int d = 0; d < BLOCK; d++)
            left &= ~((unsigned)(tree->shape[d] == shape) << d);
        int n_leaves = (int)(split_start[shape + 1] - split_start[shape] + 1);
        if (n_leaves > MOST_LEAVES) {
            add_slowly(tile, tree, shape);
            size = 0;
            continue;
        }
        if (last->shape != shape)
            route(tile, shape, last->leaf);
        last->shape = shape;
        bool is_worth_it = size && size * n_leaves <= tile->n_rows / 4;
        if (is_worth_it && tile->n_leaves + size * n_leaves <= TABLE_LEAVES)
            size = extend_part(tile, tree, shape, n_leaves, last->leaf, size);
        else
            size = begin_part(tile, tree, shape, n_leaves, last->leaf);
    }
}

// For a row or two, tables would cost more than they save.
static void sum_row(Tile *tile, int row, double base, double *out, int64_t stride) {
    const FwPosterior in = *tile->posterior;
    int32_t *leaf = tile->leaf_in_shape;
    for (int32_t shape = 0; shape < in.n_shapes; shape++)
        leaf[shape] = find_leaf(tile, shape, row);
    for (int64_t draw = 0, at = 0; draw < in.n_draws; draw++) {
        double sum = 0;
        for (int64_t end = at + in.n_trees; at < end; at++)
            sum += in.values[in.value_start[at] + leaf[in.tree_shape[at]]];
        out[draw * stride + row] = sum + base;
    }
}

static void sum_draws(Tile *tile, double base, double *out, int64_t stride) {
    const FwPosterior *posterior = tile->posterior;
    for (int64_t tree = 0; tree < posterior->n_trees; tree++)
        tile->route[tree].shape = -1;
    for (int64_t first = 0; first < posterior->n_draws; first += BLOCK) {
        int n_draws = (int)at_most(BLOCK, posterior->n_draws - first);
        memset(tile->sum, 0, (tile->n_rows + 7) / 8 * 8 * sizeof(Block));
        for (int64_t tree = 0; tree < posterior->n_trees; tree++) {
            Versions versions;
            for (int d = 0; d < BLOCK; d++) {
                int64_t at = (first + (d < n_draws ? d : n_draws - 1)) * posterior->n_trees + tree;
                versions.shape[d] = posterior->tree_shape[at];
                versions.values[d] = posterior->values + posterior->value_start[at];
                read_ahead(versions.values[d], 256);
            }
            add_tree(tile, &versions, &tile->route[tree]);
        }
        add_parts(tile);
        for (int d = 0; d < n_draws; d++)
            for (int row = 0; row < tile->n_rows; row++)
                out[(first + d) * stride + row] = ((const double *)&tile->sum[row])[d] + base;
    }
}

int FW_PER_ISA(fw_predict_tile)(const FwPosterior *in, const double *x, int n_rows, double base, double *out,
                                int64_t stride) {
    // The tile is followed by its arrays, and by those of the codes.
    size_t n_codes = 32 * in->most_set_words;
    size_t bytes = sizeof(Tile) + (in->n_tests + n_codes) * sizeof(Bits) + in->n_trees * sizeof(Route) +
                   (in->n_shapes + in->most_set_words) * sizeof(int32_t);
    Tile *tile = aligned_alloc(64, bytes / 64 * 64 + 64);
    if (!tile)
        return FW_NO_MEMORY;
    tile->posterior = in;
    tile->n_rows = n_rows;
    tile->n_words = (n_rows + 63) / 64;
    tile->n_parts = tile->n_leaves = 0;
    tile->goes_right = (Bits *)(tile + 1);
    Codes codes = {.feature = -1, .rows = tile->goes_right + in->n_tests};
    tile->route = (Route *)(codes.rows + n_codes);
    tile->leaf_in_shape = (int32_t *)(tile->route + in->n_trees);
    codes.present = (uint32_t *)(tile->leaf_in_shape + in->n_shapes);
    run_tests(tile, x, &codes);
    for (int row = 0; row < n_rows && n_rows <= FEW_ROWS; row++)
        sum_row(tile, row, base, out, stride);
    if (n_rows > FEW_ROWS)
        sum_draws(tile, base, out, stride);
    free(tile);
    return 0;
}
