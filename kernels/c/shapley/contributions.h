// Path-dependent Shapley values for a tile of rows, with no branch on the data.
//
// Let each feature be known with chance t. A row follows its own value at a split on a known feature, and
// otherwise goes each way by the shares of the counted rows. A feature's Shapley value is the integral,
// over t from 0 to 1, of the slope of the tree's expected value in that feature's chance. At each split:
//
//   pull     = (1 if the row goes left, else 0) - the left share,
//              or 0 if the row has already left the path at a split on this feature
//   known    = t / (t + (1 - t) earlier_share), the chance that the feature is known, given the path
//   go_left  = the left share + known * pull
//   reach    = the chance of getting here, which go_left divides between the children on the way down
//   expected = the children's expected values, mixed by go_left on the way up
//
// and the split adds  reach * (left's expected - right's expected) * pull * d known / dt  to the slope.
// The slope is a polynomial in t, so a few Gauss points give its integral. Nothing is divided by a
// share, so rare branches and deep trees lose no precision.
#pragma once
#include "tile.h"

enum { WAYS = 4 };          // vectors that go through the points side by side
enum { MOST_POINTS = 12 };  // in one pass over a tree

enum { LEAF_VECTORS = (DRAWS_AT_ONCE + LANES - 1) / LANES };

// What a split keeps while the splits below it are visited.
typedef struct {
    Reals pull[TILE_VECTORS];
    _Alignas(64) Real known[MOST_POINTS];
    Real weight[MOST_POINTS];  // the point's weight, times d known / dt
} Level;

struct Pass {
    const FwExplainer *explainer;
    int n_vectors;
    Reals *tile, *credit;  // each (views, vectors)
    Level *levels;
    Reals *stack;
    Links *pruned;  // room for the links of any tree
    // The tree and output in hand, and the points of this pass over it.
    const Split *splits;
    const Links *links;
    const double *leaves;  // `width` apart
    const Point *points;
    int n_points;
};

FW_INLINE double leaf_value(const Pass *pass, int32_t child) {
    return pass->leaves[~child * pass->explainer->forest.width];
}

// The same in every lane, or else with a lane for each draw.
FW_INLINE void read_leaf(const Pass *pass, int32_t child, Reals *value) {
    if (DRAWS_AT_ONCE == 1)
        *value = all((Real)leaf_value(pass, child));
    else
        memcpy(value, pass->leaves + ~child * DRAWS_AT_ONCE, LEAF_VECTORS * sizeof *value);
}

typedef void Visit(const Pass *pass, int32_t number, Level *level, Reals *here, Reals *spare);

// Work on `ways` vectors is written as a loop, for the compiler to unroll and keep in registers.
#define EACH_WAY(i) _Pragma("GCC unroll 4") for (int i = 0; i < ways; i++)

FW_INLINE void find_pulls(const Pass *pass, const Split *split, Reals *pull, const int ways) {
    const int n_vectors = pass->n_vectors;
    const Reals *x = pass->tile + (size_t)split->view * n_vectors;
    const Reals if_left = all((Real)split->share[RIGHT]);
    const Reals if_right = all((Real)-split->share[LEFT]);
    if (split->is_categorical) {
        test_codes(pass->explainer, split, (const Mask *)x, n_vectors, (Mask *)pull);
        for (int v = 0; v < n_vectors; v += ways)
            EACH_WAY(i)
                pull[v + i] = pick((Mask)pull[v + i], if_left, if_right);
    } else {
        const Real threshold = (Real)split->threshold;
        for (int v = 0; v < n_vectors; v += ways)
            EACH_WAY(i)
                pull[v + i] = pick(x[v + i] <= threshold, if_left, if_right);
    }
    if (split->earlier_depth < 0)
        return;
    // A row is still on the path if the last split on this feature pulled it to our side.
    const Reals *earlier = pass->levels[split->earlier_depth].pull;
    const Real sign = split->earlier_side == LEFT ? 1 : -1;
    for (int v = 0; v < n_vectors; v += ways)
        EACH_WAY(i)
            pull[v + i] = (Reals)((Mask)pull[v + i] & (earlier[v + i] * sign > 0));
}

FW_INLINE void weigh_points(const Pass *pass, const Split *split, Level *level) {
    const double share = split->earlier_share;
    for (int q = 0; q < pass->n_points; q++) {
        const Point point = pass->points[q];
        double inverse = split->earlier_depth < 0 ? 1 : 1 / (point.position + (1 - point.position) * share);
        level->known[q] = (Real)(point.position * inverse);
        level->weight[q] = (Real)(point.weight * share * inverse * inverse);
    }
}

// A child of the split in hand. A split has a vector for each point and each vector of rows, which holds
// its reach before it is visited and its expected value afterwards. A leaf has only its value.
typedef struct {
    bool is_split;
    Reals *vectors;
    Reals value[LEAF_VECTORS];
} Child;

FW_INLINE void send_down(const Pass *pass, const Split *split, const Level *level, const Reals *reach,
                         Child left, Child right, const bool is_root, const int ways) {
    const int n_vectors = pass->n_vectors, n_points = pass->n_points;
    const Real share = (Real)split->share[LEFT];
    size_t at = 0;
    for (int v = 0; v < n_vectors; v += ways) {
        Reals pull[WAYS];
        EACH_WAY(i)
            pull[i] = level->pull[v + i];
        for (int q = 0; q < n_points; q++) {
            const Real known = level->known[q];
            EACH_WAY(i) {
                Reals both = is_root ? all(1) : reach[at + i];
                Reals to_left = both * (share + known * pull[i]);
                if (left.is_split)
                    left.vectors[at + i] = to_left;
                if (right.is_split)
                    right.vectors[at + i] = both - to_left;
            }
            at += ways;
        }
    }
}

// Credits the split's feature, and replaces the reach in `here` by the expected value. A root's reach is
// 1, and nothing needs its expected value.
FW_INLINE void bring_up(const Pass *pass, const Split *split, const Level *level, Reals *here, Child left,
                        Child right, const bool is_root, const int ways) {
    const int n_vectors = pass->n_vectors, n_points = pass->n_points;
    const Real share = (Real)split->share[LEFT];
    Reals *credit = pass->credit + (size_t)split->view * n_vectors;
    size_t at = 0;
    for (int v = 0; v < n_vectors; v += ways) {
        Reals pull[WAYS], integral[WAYS];
        EACH_WAY(i) {
            pull[i] = level->pull[v + i];
            integral[i] = all(0);
        }
        for (int q = 0; q < n_points; q++) {
            const Real known = level->known[q];
            const Real weight = level->weight[q];
            EACH_WAY(i) {
                Reals on_left = left.is_split ? left.vectors[at + i] : left.value[i % LEAF_VECTORS];
                Reals on_right = right.is_split ? right.vectors[at + i] : right.value[i % LEAF_VECTORS];
                Reals gap = on_left - on_right;
                // So grouped, most of these products are the same for every row if both children are leaves.
                integral[i] += (is_root ? all(1) : here[at + i]) * (gap * weight);
                if (is_root)
                    continue;
                if (left.is_split || right.is_split)
                    here[at + i] = on_right + gap * (share + known * pull[i]);
                else
                    here[at + i] = (on_right + gap * share) + (gap * known) * pull[i];
            }
            at += ways;
        }
        EACH_WAY(i)
            credit[v + i] += integral[i] * pull[i];
    }
}

// `spare` is the free part of the stack.
FW_INLINE void visit_children(const Pass *pass, const Split *split, Links links, Level *level, Reals *here,
                              Reals *spare, const bool left_is_split, const bool right_is_split,
                              const bool is_root, const int ways, Visit *visit) {
    const size_t size = (size_t)pass->n_points * pass->n_vectors;
    Child left = {left_is_split, .vectors = spare};
    Child right = {right_is_split, .vectors = spare + size * left_is_split};
    spare = right.vectors + size * right_is_split;
    if (left_is_split || right_is_split)
        send_down(pass, split, level, here, left, right, is_root, ways);
    if (left_is_split)
        visit(pass, links.child[LEFT], level + 1, left.vectors, spare);
    else
        read_leaf(pass, links.child[LEFT], left.value);
    if (right_is_split)
        visit(pass, links.child[RIGHT], level + 1, right.vectors, spare);
    else
        read_leaf(pass, links.child[RIGHT], right.value);
    bring_up(pass, split, level, here, left, right, is_root, ways);
}

// Each kind of split gets loops of its own, by way of the constant arguments.
FW_INLINE void visit_split(const Pass *pass, int32_t number, Level *level, Reals *here, Reals *spare,
                           const bool is_root, const int ways, Visit *visit) {
    const Split *split = &pass->splits[number];
    const Links links = pass->links[number];
    find_pulls(pass, split, level->pull, ways);
    weigh_points(pass, split, level);
    const bool left = links.child[LEFT] >= 0, right = links.child[RIGHT] >= 0;
    if (left && right)
        visit_children(pass, split, links, level, here, spare, true, true, is_root, ways, visit);
    else if (left)
        visit_children(pass, split, links, level, here, spare, true, false, is_root, ways, visit);
    else if (right)
        visit_children(pass, split, links, level, here, spare, false, true, is_root, ways, visit);
    else
        visit_children(pass, split, links, level, here, spare, false, false, is_root, ways, visit);
}

static void visit_many_rows(const Pass *pass, int32_t number, Level *level, Reals *here, Reals *spare) {
    visit_split(pass, number, level, here, spare, false, WAYS, visit_many_rows);
}

static void visit_few_rows(const Pass *pass, int32_t number, Level *level, Reals *here, Reals *spare) {
    visit_split(pass, number, level, here, spare, false, 1, visit_few_rows);
}

// Makes a leaf of every subtree whose leaves are all equal. Where leaves hold each class's share, most
// of a tree is 0 for any one class.
static void prune(Pass *pass, int32_t n_splits) {
    Links *pruned = pass->pruned;
    for (int32_t number = n_splits - 1; number >= 0; number--) {
        Links links = pass->links[number];
        for (int side = LEFT; side <= RIGHT; side++) {
            int32_t child = links.child[side];
            if (child >= 0 && pruned[child].child[LEFT] == pruned[child].child[RIGHT])
                links.child[side] = pruned[child].child[LEFT];
        }
        int32_t left = links.child[LEFT], right = links.child[RIGHT];
        if (left < 0 && right < 0 && leaf_value(pass, left) == leaf_value(pass, right))
            links.child[RIGHT] = left;  // which tells the parent
        pruned[number] = links;
    }
    pass->links = pruned;
}

static void credit_tree(Pass *pass, const Shape *shape, const double *leaves, double *total) {
    (void)total;
    pass->splits = shape->splits;
    pass->links = shape->links;
    pass->leaves = leaves;
    if (pass->explainer->forest.width > 1)
        prune(pass, shape->n_splits);
    for (int first = 0; first < shape->n_points; first += MOST_POINTS) {
        pass->points = gauss_rule(pass->explainer, shape->n_points) + first;
        pass->n_points = (int)at_most(MOST_POINTS, shape->n_points - first);
        if (pass->n_vectors % WAYS)
            visit_split(pass, 0, pass->levels, NULL, pass->stack, true, 1, visit_few_rows);
        else
            visit_split(pass, 0, pass->levels, NULL, pass->stack, true, WAYS, visit_many_rows);
    }
}

static int vectors_for(int64_t n_rows) {
    int n_vectors = (int)(n_rows + LANES - 1) / LANES;
    return n_vectors < WAYS - 1 ? n_vectors : (n_vectors + WAYS - 1) / WAYS * WAYS;
}

static Pass new_pass(const FwExplainer *explainer, size_t most_vectors, Arena *scratch) {
    const size_t stack_size = 2 * explainer->most_depth * at_most(MOST_POINTS, explainer->most_points);
    return (Pass){
        explainer,
        .tile = reserve(scratch, explainer->n_views * most_vectors, sizeof(Reals)),
        .credit = reserve(scratch, explainer->n_views * most_vectors, sizeof(Reals)),
        .levels = reserve(scratch, explainer->most_depth, sizeof(Level)),
        .stack = reserve(scratch, stack_size * most_vectors, sizeof(Reals)),
        .pruned = reserve(scratch, explainer->most_splits, sizeof(Links)),
    };
}

static inline void explain(const FwExplainer *explainer, const FwQuestion *q, Arena *scratch) {
    // A posterior's trees are small, so more rows share each split's set-up and still stay in the cache.
    const int most_rows = explainer->forest.n_draws > 1 ? TILE : TILE / 2;
    Pass pass = new_pass(explainer, vectors_for(at_most(most_rows, q->n_rows)), scratch);
    for (int64_t first = 0; first < q->n_rows; first += most_rows) {
        int n_rows = (int)at_most(most_rows, q->n_rows - first);
        pass.n_vectors = vectors_for(n_rows);
        read_tile(explainer, q->rows + first * explainer->forest.n_features, n_rows, pass.n_vectors,
                  pass.tile);
        credit_tile(explainer, q, first, n_rows, &pass, pass.credit, pass.n_vectors);
    }
}
