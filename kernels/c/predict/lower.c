// Lays out each tree, level by level, as the walk's nodes and as the sweep's splits.
#include "keys.h"

enum { HOT_NODES = 256 };  // of a tree: those that most rows pass

// A node's place in the walk's order.
typedef struct {
    uint32_t node, left, depth;  // the second is the place of its left child
} Place;

static void place_children(const FwForest *f, uint32_t root, Place *places, uint32_t i, uint32_t *end) {
    uint32_t node = places[i].node, depth = places[i].depth + 1;
    if (f->feature[node] < 0)
        return;
    places[i].left = *end;
    places[(*end)++] = (Place){root + f->left[node], 0, depth};
    places[(*end)++] = (Place){root + f->right[node], 0, depth};
}

// Siblings are side by side. The hot nodes go breadth first, and the others depth first, so that a step often
// stays within a line of the cache. `waiting` is room for a stack.
static void place_nodes(const FwForest *f, int64_t shape, Place *places, uint32_t *waiting) {
    uint32_t root = (uint32_t)f->start[shape], n_nodes = (uint32_t)f->start[shape + 1] - root;
    uint32_t n_hot = n_nodes > UINT16_MAX ? n_nodes : HOT_NODES;  // or a child could be too far away
    uint32_t i = 0, end = 1, n_waiting = 0;
    places[0] = (Place){root, 0, 0};
    for (; i < end && i < n_hot; i++)
        place_children(f, root, places, i, &end);
    for (uint32_t seen = i;;) {
        for (uint32_t fresh = end; fresh > seen;)
            waiting[n_waiting++] = --fresh;
        if (!n_waiting)
            return;
        seen = end;
        place_children(f, root, places, waiting[--n_waiting], &end);
    }
}

// Most sets are small or have one member, and the walk then needs nothing but the node.
static uint64_t lower_set(const FwForest *f, uint32_t node, uint8_t *flags) {
    uint64_t n_left = f->flags[node] & FW_MISSING_LEFT, last_key = n_left ? MISSING_CATEGORY : UINT32_MAX;
    const uint32_t *words = f->set_words + f->set_start[node];
    int64_t n_words = f->set_start[node + 1] - f->set_start[node];
    for (int64_t i = 0; i < n_words; i++) {
        n_left += __builtin_popcount(words[i]);
        if (words[i])
            last_key = FIRST_CATEGORY + 32 * i + 31 - __builtin_clz(words[i]);
    }
    if (n_left > 1 && last_key >= LAST_MASK_BIT)
        return node;
    *flags = n_left > 1 ? CUT_IS_MASK : CUT_IS_KEY;
    return n_left > 1 ? ~(words[0] << FIRST_CATEGORY | (f->flags[node] & FW_MISSING_LEFT)) : last_key;
}

static WideNode lower_node(const FwPredictor *p, uint32_t node, uint64_t to_left, uint8_t *flags) {
    const FwForest *f = &p->forest;
    uint64_t link = to_left << (p->wide ? 32 : 16) | (*lane_number(p, node) + 1) * WAYS;
    *flags = f->flags[node];
    if (f->flags[node] & FW_CATEGORICAL)
        return (WideNode){lower_set(f, node, flags), link};
    int is_ranked = p->walk_comparison == FW_QUANTIZED;
    return (WideNode){is_ranked ? p->node_test[node] : number_key(p, f->threshold[node]), link};
}

void lower_nodes(FwPredictor *p) {
    const FwForest *f = &p->forest;
    int64_t largest = 2 * (int64_t)p->most_leaves - 1;
    // A large shape goes breadth first, where a child is no further from its parent than there are leaves.
    p->wide = (f->double_input && p->walk_comparison != FW_QUANTIZED) || largest / 2 >= UINT16_MAX ||
              p->n_lanes > UINT16_MAX / WAYS;
    Place *places = reserve(&p->passing, largest, sizeof *places);
    uint32_t *waiting = reserve(&p->passing, largest, sizeof *waiting);
    p->nodes = reserve(&p->kept, count_nodes(f), p->wide ? sizeof(WideNode) : sizeof(NarrowNode));
    p->node_flags = reserve(&p->kept, count_nodes(f), 1);
    double depths = 0;
    for (int64_t shape = 0; shape < f->n_shapes; shape++) {
        place_nodes(f, shape, places, waiting);
        int64_t root = f->start[shape], n_nodes = f->start[shape + 1] - root;
        uint32_t depth = 0;
        for (int64_t i = 0; i < n_nodes; i++) {
            Place place = places[i];
            depth = place.depth > depth ? place.depth : depth;
            WideNode node = {(uint64_t)f->left[place.node], 0};
            if (f->feature[place.node] >= 0)
                node = lower_node(p, place.node, place.left - i, &p->node_flags[root + i]);
            if (p->wide)
                ((WideNode *)p->nodes)[root + i] = node;
            else
                ((NarrowNode *)p->nodes)[root + i] = (NarrowNode){(uint32_t)node.cut, (uint32_t)node.link};
        }
        depths += fmin(depth, 1.5 * log2((n_nodes + 1) / 2));
    }
    p->usual_depth = (int)lround(depths / f->n_shapes);
}

// A tree that is small or nearly complete is filled out with splits that change nothing.
static Tree size_for_sweep(const FwForest *f, Tree tree, int fills) {
    uint8_t depths[2 * SWEEP_LEAVES] = {0}, depth = 0;
    for (uint32_t i = 0, node = tree.root; i < 2 * tree.n_leaves - 1; i++, node++) {
        if (f->feature[node] >= 0)
            depths[f->left[node]] = depths[f->right[node]] = depths[i] + 1;
        depth = depths[i] > depth ? depths[i] : depth;
    }
    tree.depth = depth;
    tree.is_complete = fills || depth <= 4 || (depth <= SWEEP_DEPTH && 2u << depth < 3 * tree.n_leaves);
    if (tree.is_complete)
        tree.n_leaves = 1u << depth;
    return tree;
}

// Lays out a subtree from leaf `first` on, and returns the number after its last. In a complete tree it must
// fill `room` leaves, which copies of a leaf do; in any other, `room` is 0.
static uint32_t lower_subtree(const FwPredictor *p, const Tree *from, const Tree *to, uint32_t node,
                              uint32_t first, uint32_t room) {
    const FwForest *f = &p->forest;
    if (f->feature[node] < 0) {
        size_t bytes = leaf_bytes(f);
        uint32_t end = first + (room ? room : 1);
        for (uint32_t leaf = first; leaf < end; leaf++)
            memcpy(to->values + leaf * bytes, from->values + f->left[node] * bytes, bytes);
        return end;
    }
    uint32_t middle = lower_subtree(p, from, to, from->root + f->left[node], first, room / 2);
    uint32_t test = p->lanes[*lane_number(p, node)].first_test + p->node_test[node];
    to->splits[middle] = (Split){test * p->sweep->vector_bytes, first * p->sweep->vector_bytes};
    return lower_subtree(p, from, to, from->root + f->right[node], middle, room / 2);
}

// In a complete tree, the lowest bit of a split's number tells its level, and is the level's first split.
static int has_one_test_a_level(const Split *splits, uint32_t n_leaves) {
    for (uint32_t i = 1; i < n_leaves; i++)
        if (splits[i].test != splits[i & -i].test)
            return 0;
    return 1;
}

// Other trees are swept eight leaves at a time.
static size_t split_room(const Tree *tree) {
    return tree->is_complete ? tree->n_leaves : (tree->n_leaves + 7) / 8 * 8;
}

Tree *lower_splits(FwPredictor *p, int all_complete) {
    const FwForest *f = &p->forest;
    size_t n_leaves = 0, n_splits = 2 * SHUFFLE_ENTRIES;  // the sweep looks this far past a tree
    Tree *swept = reserve(&p->kept, f->n_trees + 1, sizeof *swept);
    for (int64_t t = 0; t < f->n_trees; t++) {
        swept[t] = size_for_sweep(f, p->trees[t], all_complete);
        n_leaves += swept[t].n_leaves;
        n_splits += split_room(&swept[t]);
    }
    Split *splits = reserve(&p->kept, n_splits, sizeof *splits);
    char *values = reserve(&p->kept, n_leaves, leaf_bytes(f));
    for (size_t i = 0; i < n_splits; i++)  // spare ones change nothing
        splits[i] = (Split){0, NO_LEAF * p->sweep->vector_bytes};
    for (int64_t t = 0; t < f->n_trees; t++) {
        Tree *tree = &swept[t];
        tree->splits = splits;
        tree->values = values;
        lower_subtree(p, &p->trees[t], tree, tree->root, 0, tree->is_complete ? tree->n_leaves : 0);
        tree->is_oblivious = tree->is_complete && has_one_test_a_level(splits, tree->n_leaves);
        splits += split_room(tree);
        values += tree->n_leaves * leaf_bytes(f);
    }
    // The sweep runs one tree ahead, so a lone leaf follows the last.
    swept[f->n_trees] = (Tree){.splits = splits, .n_leaves = 1, .is_complete = 1};
    return swept;
}
