// What both samplers do to a tree: reshape it, part its rows, and draw its leaves.
#include <string.h>

#include "chain.h"

enum { FEWEST_FORGOTTEN = 100000 };  // rows

static void tree_reserve(FwChain *chain, Tree *tree, int n_nodes) {
    if (n_nodes <= tree->capacity)
        return;
    Node *node = arena_take(&chain->arena, 2 * (size_t)n_nodes * sizeof(Node));
    if (tree->node)
        memcpy(node, tree->node, tree->capacity * sizeof(Node));
    tree->node = node;
    tree->capacity = 2 * n_nodes;

    // The chain's working arrays are as large as any tree.
    Census *census = &chain->census;
    if (tree->capacity <= census->capacity)
        return;
    census->capacity = 2 * tree->capacity;
    chain->proposed.node = arena_take(&chain->arena, census->capacity * sizeof(Node));
    census->leaf = arena_take(&chain->arena, census->capacity * sizeof(int));
    census->growable = arena_take(&chain->arena, census->capacity * sizeof(int));
    census->twig = arena_take(&chain->arena, census->capacity * sizeof(int));
    census->sets = arena_take(&chain->arena, census->capacity * sizeof(Rows *));
}

// Makes the tree a lone root of value 0. Every root shares the one set of all rows.
void tree_plant(FwChain *chain, Tree *tree) {
    tree_reserve(chain, tree, 3);
    tree->node[0] = (Node){.size = 1, .n_open = chain->n_usable, .rows.set = chain->residual.all.set};
    tree->kept_shape = -1;
}

// Gives the subtree at v this many nodes, and returns it. The census must then be taken again.
Node *tree_resize(FwChain *chain, Tree *tree, int v, int size) {
    int total = tree->node->size, end = v + tree->node[v].size, growth = v + size - end;
    tree_reserve(chain, tree, total + growth);
    Node *node = tree->node;
    memmove(node + end + growth, node + end, (total - end) * sizeof(Node));
    for (int u = 0; u <= v; u++)
        node[u].size += growth & -(u + node[u].size > v);
    tree->kept_shape = -1;
    return node + v;
}

// Each list gets every node, and keeps it only if it belongs there, which spares the branches.
void tree_take_census(FwChain *chain, const Tree *tree) {
    Census *census = &chain->census;
    int *restrict leaf = census->leaf, *restrict growable = census->growable, *restrict twig = census->twig;
    int n_leaves = 0, n_growable = 0, n_twigs = 0;
    for (int v = 0, size = tree->node->size; v < size; v++) {
        const Node *node = &tree->node[v];
        leaf[n_leaves] = growable[n_growable] = twig[n_twigs] = v;
        n_leaves += is_leaf(node);
        n_growable += (int)is_leaf(node) & can_grow(chain, node);
        n_twigs += node->size == 3;
    }
    census->n_leaves = n_leaves;
    census->n_growable = n_growable;
    census->n_twigs = n_twigs;
}

typedef struct {
    const Passes *passes;
    Split split;
    RowSet rows, left, right;
    int *n_right;  // for each shard
} Parting;

static void split_shard(void *context, int shard) {
    const Parting *job = context;
    job->n_right[shard] = job->passes->split(&job->split, list_of(job->rows, shard),
                                             list_of(job->left, shard), list_of(job->right, shard));
}

// Gives the node's two children their parts of its rows.
void tree_split_rows(FwChain *chain, Node *node) {
    Shards *shards = &chain->residual.shards;
    Rule rule = node->rule;
    Split split = {&chain->feature[rule.feature], rule.levels, rule.cut, rule.missing_left};
    RowSet rows = node->rows.set;
    int n_words = longest_list(shards, rows);
    RowSet left = set_with_room(shards, n_words), right = set_with_room(shards, n_words);
    int n_right[MAX_SHARDS];
    shards_run(shards, split_shard, &(Parting){chain->residual.passes, split, rows, left, right, n_right});
    right.count = n_right[0];
    for (int shard = 1; shard < shards->n_shards; shard++)
        right.count += n_right[shard];
    left.count = rows.count - right.count;
    node[1].rows.set = left;
    node[1 + node[1].size].rows.set = right;
}

// Sends a node's rows down to its leaves.
void tree_route(FwChain *chain, Node *top) {
    EACH_SPLIT(node, top)
        tree_split_rows(chain, node);
}

// Those of the nodes below `top`.
void tree_release_rows(FwChain *chain, Node *top) {
    for (int u = 1; u < top->size; u++)
        set_release(&chain->residual.shards, top[u].rows.set);
}

// On a large table, only the root and the leaves keep their rows between visits, to save memory. A new
// leaf has its parent's room, and gives back what it does not need.
void tree_forget_rows(FwChain *chain, Tree *tree) {
    if (chain->model.n_rows < FEWEST_FORGOTTEN)
        return;
    Shards *shards = &chain->residual.shards;
    EACH_SPLIT(node, tree->node)
        if (node->depth) {
            set_release(shards, node->rows.set);
            node->rows.set.lists = NULL;
        }
    EACH_LEAF(leaf, tree->node) {
        RowSet set = leaf->rows.set;
        if (set.stride - list_bytes(longest_list(shards, set)) >= 1 << shards->unit_bits) {
            residual_flush(&chain->residual);  // a change may wait on the set
            leaf->rows.set = set_joining(shards, set, set, longest_list(shards, set));
            leaf->rows.set.count = set.count;
            set_release(shards, set);
        }
    }
}

void tree_recall_rows(FwChain *chain, Node *top) {
    Shards *shards = &chain->residual.shards;
    for (Node *node = top + top->size - 1; !top->rows.set.lists; node--) {
        if (node->rows.set.lists)
            continue;
        RowSet left = node[1].rows.set, right = node[1 + node[1].size].rows.set;
        node->rows.set =
            set_joining(shards, left, right, longest_list(shards, left) + longest_list(shards, right));
        node->rows.set.count = left.count + right.count;
    }
}

double tree_count_rows(const FwChain *chain, RowSet rows) {
    if (!chain->repeats)
        return rows.count;
    int64_t count = 0;
    for (int shard = 0; shard < chain->residual.shards.n_shards; shard++)
        count += chain->residual.passes->sum(chain->repeats, list_of(rows, shard));
    return (double)count;
}

// Lists the rows of the leaves below `top`, with the largest last, and returns how many come before it.
// The passes leave that leaf out: its sum comes by subtraction, and its change goes to all rows.
static int list_leaves(Node *top, Rows **sets) {
    int count = 0, largest = 0, most = -1;
    for (int u = 0, size = top->size; u < size; u++) {
        int n_rows = top[u].rows.set.count | -!is_leaf(&top[u]);
        largest = n_rows > most ? count : largest;
        most = n_rows > most ? n_rows : most;
        sets[count] = &top[u].rows;
        count += is_leaf(&top[u]);
    }
    Rows *last = sets[--count];
    sets[count] = sets[largest];
    sets[largest] = last;
    return count;
}

static Node *node_of(Rows *rows) {
    return (Node *)((char *)rows - offsetof(Node, rows));
}

// Gives every leaf below `top` the value of the largest, so that rows can move between them freely.
// `top` gets that value too, and the sums of all its rows.
void tree_level(FwChain *chain, Node *top) {
    Rows **sets = chain->census.sets;
    int n_others = list_leaves(top, sets);
    const Node *largest = node_of(sets[n_others]);
    double weight = largest->rows.weight, sum = largest->rows.sum;
    for (int i = 0; i < n_others; i++) {
        Node *leaf = node_of(sets[i]);
        double change = leaf->value - largest->value;
        residual_add(&chain->residual, &leaf->rows, change);
        leaf->rows.sum += leaf->rows.weight * change;
        leaf->value = largest->value;
        weight += leaf->rows.weight;
        sum += leaf->rows.sum;
    }
    top->value = largest->value;
    top->rows.weight = weight;
    top->rows.sum = sum;
}

// Sums the weights and residuals in the leaves below `top`, which together make up `whole`.
// Only fixed-point sums are exact enough for one leaf to be found by subtraction.
void tree_measure(FwChain *chain, Node *top, const Rows *whole) {
    Rows **sets = chain->census.sets;
    int n_others = list_leaves(top, sets);
    residual_measure(&chain->residual, sets, n_others + !chain->residual.step);
    if (!chain->residual.step)
        return;
    double weight = whole->weight, sum = whole->sum;
    for (int i = 0; i < n_others; i++) {
        weight -= sets[i]->weight;
        sum -= sets[i]->sum;
    }
    sets[n_others]->weight = weight;
    sets[n_others]->sum = sum;
}

// Ends a visit. The census must be current.
void tree_draw_leaves(FwChain *chain, Tree *tree) {
    Residual *residual = &chain->residual;
    const Census *census = &chain->census;
    Drawn drawn = chain->drawn;
    int largest = 0, most = -1, last = census->n_leaves - 1;
    double *change = take_scratch(chain, census->n_leaves * sizeof *change);
    for (int i = 0; i <= last; i++) {
        Node *leaf = &tree->node[census->leaf[i]];
        double value = draw_leaf(chain, leaf);
        value = residual->step ? nearest_whole(value * residual->per_step) * residual->step : value;
        change[i] = leaf->value - value;
        leaf->value = value;
        count_drawn(&drawn, value);
        largest = leaf->rows.set.count > most ? i : largest;
        most = leaf->rows.set.count > most ? leaf->rows.set.count : most;
    }
    chain->drawn = drawn;
    residual_add_to_all(residual, change[largest]);
    for (int i = 0; i < last; i++) {
        int other = i + (i >= largest);
        residual_add(residual, &tree->node[census->leaf[other]].rows, change[other] - change[largest]);
    }
    tree_forget_rows(chain, tree);
}
