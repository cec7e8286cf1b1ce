// Prepares a forest for the Shapley kernels, and hands calls to the right one.
#include "explainer.h"

#include <math.h>

// The kernels read a row's side from the sign of a share, so none may be 0, even as a float32.
#define LEAST_SHARE 1e-30

enum { FLAG_COMBINATIONS = 8 };
enum { LASTING_DRAWS = 4 };  // of a shape, on average, from which it pays to explain draws side by side

FW_DISPATCH(Kernel, single_kernel)
FW_DISPATCH(Kernel, double_kernel)
FW_DISPATCH(Kernel, posterior_kernel)
FW_DISPATCH(Kernel, interventional_kernel)

// What the path to a node has asked of one feature.
typedef struct {
    int32_t n_splits, depth, side;  // the last two are of the last split
    double share;
} Asked;

typedef struct {
    FwExplainer *explainer;
    Asked *asked;       // for each feature
    int32_t *view_of;   // for each feature and combination of flags: 1 + its view, or 0
    Shape *shape;       // the one in hand
    int64_t root;       // its first node
    int most_features;  // on any of its paths
} Builder;

static int larger(int a, int b) {
    return a > b ? a : b;
}

static int32_t find_view(Builder *builder, int32_t feature, int32_t flags) {
    FwExplainer *explainer = builder->explainer;
    int32_t *known = &builder->view_of[(int64_t)feature * FLAG_COMBINATIONS + flags];
    if (!*known) {
        explainer->views[explainer->n_views] = (View){feature, flags};
        *known = ++explainer->n_views;
    }
    return *known - 1;
}

// Adds the splits from this node down, and returns what its parent calls it.
static int32_t add_splits(Builder *builder, int64_t node, int depth, int n_features) {
    FwExplainer *explainer = builder->explainer;
    const FwForest *forest = &explainer->forest;
    explainer->most_depth = larger(explainer->most_depth, depth);
    builder->most_features = larger(builder->most_features, n_features);
    if (forest->feature[node] < 0 || depth > FW_EXPLAIN_MAX_DEPTH)
        return ~forest->left[node];

    Asked *asked = &builder->asked[forest->feature[node]];
    const Asked before = asked->n_splits ? *asked : (Asked){.depth = -1, .share = 1};
    const int32_t number = builder->shape->n_splits++;
    Split *split = &builder->shape->splits[number];
    Links *links = &builder->shape->links[number];
    *split = (Split){
        .view = find_view(builder, forest->feature[node], forest->flags[node]),
        .node = (int32_t)node,
        .earlier_depth = before.depth,
        .earlier_side = (int16_t)before.side,
        .is_categorical = forest->flags[node] & FW_CATEGORICAL,
        .threshold = forest->threshold[node],
        .earlier_share = before.share,
    };
    const int64_t children[2] = {builder->root + forest->left[node], builder->root + forest->right[node]};
    const double total = forest->count[children[LEFT]] + forest->count[children[RIGHT]];
    for (int side = LEFT; side <= RIGHT; side++) {
        double share = total > 0 ? forest->count[children[side]] / total : 0.5;
        split->share[side] = share > LEAST_SHARE ? share : LEAST_SHARE;
        *asked = (Asked){before.n_splits + 1, depth, side, before.share * share};
        links->child[side] = add_splits(builder, children[side], depth + 1, n_features + !before.n_splits);
    }
    *asked = before;
    return number;
}

// A path on n features gives a polynomial of degree n - 1, for which n / 2 points are exact. It is a
// product of lines that stay within [0, 1], so q points are also within about exp(-2 q^2 / n) of it:
// past 80 features, fewer points leave an error that is below float64's rounding.
static int points_needed(int n_features) {
    return n_features <= 80 ? (n_features + 1) / 2 : (int)ceil(sqrt(20.0 * n_features));
}

// Gauss-Legendre on (0, 1): Newton's method finds each root of the Legendre polynomial of degree n.
static void find_gauss_rule(int n, Point *rule) {
    for (int i = 0; i < n; i++) {
        double x = cos(M_PI * (i + 0.75) / (n + 0.5));
        double slope = 1;
        for (int step = 0; step < 8; step++) {
            double value = x;
            double lower = 1;  // the polynomial of one degree less
            for (int degree = 2; degree <= n; degree++) {
                double next = ((2 * degree - 1) * x * value - (degree - 1) * lower) / degree;
                lower = value;
                value = next;
            }
            slope = n * (x * value - lower) / (x * x - 1);
            x -= value / slope;
        }
        rule[i] = (Point){(1 - x) / 2, 1 / ((1 - x * x) * slope * slope)};
    }
}

static void add_shapes(FwExplainer *explainer) {
    const FwForest *forest = &explainer->forest;
    size_t room = count_nodes(forest) / 2;  // fewer than half the nodes are splits
    Split *splits = reserve(&explainer->kept, room, sizeof *splits);
    Links *links = reserve(&explainer->kept, room, sizeof *links);
    explainer->views = reserve(&explainer->kept, room, sizeof(View));
    explainer->shapes = reserve(&explainer->kept, forest->n_shapes, sizeof(Shape));
    Asked *asked = reserve(&explainer->kept, forest->n_features, sizeof *asked);
    int32_t *view_of = reserve(&explainer->kept, forest->n_features * FLAG_COMBINATIONS, sizeof *view_of);
    for (int64_t i = 0, first = 0; i < forest->n_shapes; first += explainer->shapes[i++].n_splits) {
        Shape *shape = &explainer->shapes[i];
        *shape = (Shape){.splits = splits + first, .links = links + first};
        Builder builder = {explainer, asked, view_of, shape, .root = forest->start[i]};
        add_splits(&builder, builder.root, 0, 0);
        shape->n_points = points_needed(builder.most_features);
        explainer->most_splits = larger(explainer->most_splits, shape->n_splits);
        explainer->most_points = larger(explainer->most_points, shape->n_points);
    }
}

static int prepare(FwExplainer *explainer) {
    if (setjmp(explainer->kept.exhausted))
        return FW_NO_MEMORY;
    add_shapes(explainer);
    if (explainer->most_depth > FW_EXPLAIN_MAX_DEPTH)
        return FW_TOO_DEEP;
    size_t most = explainer->most_points;
    explainer->points = reserve(&explainer->kept, most * (most + 1) / 2 + 1, sizeof(Point));
    for (const Shape *shape = explainer->shapes; shape < explainer->shapes + explainer->forest.n_shapes;
         shape++)
        if (!gauss_rule(explainer, shape->n_points)->weight)
            find_gauss_rule(shape->n_points, gauss_rule(explainer, shape->n_points));
    return FW_OK;
}

int fw_prepare_explainer(const FwForest *forest, FwIsa isa, int in_floats, FwExplainer **prepared) {
    FwExplainer *explainer = *prepared = malloc(sizeof *explainer);
    if (!explainer)
        return FW_NO_MEMORY;
    *explainer = (FwExplainer){.forest = *forest, .by_background = interventional_kernel(isa)};
    explainer->by_paths = in_floats ? single_kernel(isa) : double_kernel(isa);
    if (!in_floats && forest->width == 1 &&
        forest->n_draws * forest->n_trees >= LASTING_DRAWS * forest->n_shapes)
        explainer->by_paths = posterior_kernel(isa);
    int status = prepare(explainer);
    if (status)
        fw_release_explainer(explainer);
    return status;
}

void fw_release_explainer(FwExplainer *explainer) {
    arena_free(&explainer->kept);
    free(explainer);
}

static int answer(const FwExplainer *explainer, const FwQuestion *question, Arena *scratch) {
    if (setjmp(scratch->exhausted))
        return FW_NO_MEMORY;
    (question->background ? *explainer->by_background : *explainer->by_paths)(explainer, question, scratch);
    return FW_OK;
}

int fw_explain(const FwExplainer *explainer, const FwQuestion *question) {
    Arena scratch = {0};
    int status = answer(explainer, question, &scratch);
    arena_free(&scratch);
    return status;
}

static double mean_below(const Shape *shape, int32_t child, const double *leaves, int64_t width) {
    if (child < 0)
        return leaves[~child * width];
    double left = mean_below(shape, shape->links[child].child[LEFT], leaves, width);
    double right = mean_below(shape, shape->links[child].child[RIGHT], leaves, width);
    return shape->splits[child].share[LEFT] * left + shape->splits[child].share[RIGHT] * right;
}

void fw_add_means(const FwExplainer *explainer, double *means) {
    const FwForest *forest = &explainer->forest;
    for (int64_t at = 0; at < forest->n_draws * forest->n_trees; at++) {
        const Shape *shape = &explainer->shapes[forest->tree_shape[at]];
        const double *leaves = (const double *)forest->values + forest->value_start[at] * forest->width;
        double *mean =
            means + at / forest->n_trees * forest->n_outputs + forest->tree_output[at % forest->n_trees];
        for (int64_t k = 0; k < forest->width; k++)
            mean[k] += mean_below(shape, shape->n_splits ? 0 : ~0, leaves + k, forest->width);
    }
}
