// A forest as the Shapley kernels read it.
#pragma once
#include "shapley.h"

enum { LEFT, RIGHT };

// A feature as the splits with these flags see it. Missing values are settled once for each view, so
// that a split needs only one comparison.
typedef struct {
    int32_t feature, flags;
} View;

typedef struct {
    int32_t view;
    int32_t node;           // its number in the forest's arrays
    int32_t earlier_depth;  // of the nearest split above on the same feature; -1 if there is none
    int16_t earlier_side;   // of that split, on which this one lies
    int16_t is_categorical;
    double threshold;
    double share[2];       // of the counted rows here that go each way; never 0
    double earlier_share;  // the product of the shares of the splits above on the same feature
} Split;

// A split's children, each the number of a split or ~n for leaf n.
typedef struct {
    int32_t child[2];
} Links;

// A shape's splits are numbered from its root, 0, each before those below it. A lone leaf has none.
typedef struct {
    Split *splits;
    Links *links;  // of each split
    int32_t n_splits;
    int32_t n_points;  // of the Gauss rule that integrates its paths
} Shape;

typedef struct {
    double position, weight;
} Point;

typedef void (*Kernel)(const FwExplainer *, const FwQuestion *, Arena *scratch);

struct FwExplainer {
    FwForest forest;
    Arena kept;
    const Kernel *by_paths, *by_background;
    View *views;
    Shape *shapes;
    Point *points;  // the rules of 1, 2, 3... points, end to end
    int32_t n_views;
    int32_t most_depth, most_splits, most_points;  // of any shape
};

static inline Point *gauss_rule(const FwExplainer *explainer, int n_points) {
    return explainer->points + n_points * (n_points - 1) / 2;
}
