// The sampler library's interface: a stepping sampler for one sum of trees.
// Functions that return int give 0, or FW_NO_MEMORY, after which the chain can only be freed.
#pragma once
#include "forest.h"

enum { FW_MAX_DEPTH = 64, FW_ROW_PADDING = 64, FW_MISSING_BYTE = 255 };

// One binned column, readable up to the next multiple of FW_ROW_PADDING rows.
// A missing number has bin FW_MISSING_BYTE, or n_bins if wide. A missing category is the last level.
typedef struct {
    const void *bins;
    int32_t n_bins, is_category, has_missing;
    int32_t is_wide;  // uint16 bins; needed past 255 bins, or past 128 levels of a category
} FwFeature;

// The columns of a linear term, which are orthogonal unless rows are repeated. The chain does not copy them.
typedef struct {
    const float *columns;   // one after another, each padded with zeros to a multiple of FW_ROW_PADDING rows
    const double *squares;  // each column's sum of squares
    double scale;           // the slopes' prior deviation is learnt, within a range around this
    int32_t n_columns;
} FwBasis;

typedef struct {
    int32_t n_rows, n_features, n_trees, max_depth, min_leaf;
    double alpha, beta;
    uint64_t seed;
    const int32_t *repeats;         // how many rows each stands for, up to 2^24; NULL: all 1
    const double *feature_weights;  // NULL: all 1
    const FwBasis *basis;           // NULL: no linear term
} FwModel;

typedef enum { FW_GROW, FW_PRUNE, FW_CHANGE, FW_SHIFT, FW_N_MOVES } FwMove;

// The caller owns this, and may read or change it between runs.
typedef struct {
    double sigma2, tau;               // the variances of the noise and of a leaf
    double sigma_shape, sigma_scale;  // inverse-gamma priors; a shape of 0 holds the value fixed
    double tau_shape, tau_scale;
    double residual_step;  // as the latest sweep left it; 0 while residuals are float64
    double shift_chance;   // of a shift move, out of the 0.12 that it shares with the change move
    int64_t proposed[FW_N_MOVES], accepted[FW_N_MOVES];  // one that breaks a constraint counts as refused
    int32_t regroup_levels;  // from this many levels on, a category's sides are drawn all at once
    int32_t features_drawn, draw_per_node;  // for grow-from-root, and fixed once that has run
    int32_t features_kept;                  // the most that a regrown tree inherits from the tree it replaces
    int32_t local_moves;                    // proposals in each visit to a tree, after the first
    int32_t reshape_every;  // sweeps between a tree's proposals; in the others only its leaves are drawn
    int32_t rests;          // whether it is left alone in those others
    int32_t linear_every;   // sweeps between updates of a linear term
    int32_t is_sparse;      // whether each sweep draws the features' weights
    int32_t n_threads;
    _Atomic int32_t stop;  // set from any thread to end a run early
} FwState;

// A node of a kept shape, in pre-order.
typedef struct {
    int32_t feature;  // -1 at a leaf
    int32_t cut;      // bins up to this go left; the feature's last bin parts missing from observed
    int32_t left, right, missing_left, n_set_words;  // at a leaf, `left` is its number
    double count;                                    // of rows, with their repeats
} FwNode;

typedef enum { FW_MCMC, FW_GROW_FROM_ROOT } FwMethod;
typedef enum {
    FW_NODES,
    FW_SET_WORDS,
    FW_SHAPE_SIZES,
    FW_TREE_SHAPES,
    FW_VALUES,
    FW_SIGMAS,
    FW_SLOPES,  // of the basis's columns, and then their prior deviation
    FW_N_RECORDS
} FwRecord;
typedef struct FwChain FwChain;

FW_API FwChain *fw_chain_new(const FwModel *model, const FwFeature *features, FwState *state, FwIsa isa);
FW_API void fw_chain_free(FwChain *chain);
FW_API void fw_set_response(FwChain *chain, const double *response);
FW_API void fw_set_weights(FwChain *chain, const double *precisions);              // NULL: all 1
FW_API int fw_run(FwChain *chain, FwMethod method, int n_sweeps, int keep_every);  // 0 keeps none
FW_API int fw_keep(FwChain *chain);
FW_API void fw_read_fit(FwChain *chain, double *fit);
FW_API void fw_read_response(const FwChain *chain, double *response);
FW_API const void *fw_record(const FwChain *chain, FwRecord which, size_t *n_bytes);
FW_API void fw_count_splits(const FwChain *chain, double *counts);  // on each feature

// Draws them under the sparse prior, whose mean is the model's weights.
FW_API void fw_draw_feature_weights(FwChain *chain);

// Sets the response to a probit's latent values less `offset`, drawn given the fit and the weights.
FW_API void fw_draw_latent(FwChain *chain, const uint8_t *positive, const double *offset);

// bins[i] is the number of cuts below x[i], or missing_bin for NaN.
FW_API void fw_bin(const double *x, size_t n, const double *cuts, int n_cuts, int missing_bin,
                   uint16_t *bins);

// The rows that have reached a node hold `from`, its leftmost leaf. Those that go right take `to`.
typedef struct {
    int32_t test, from, to;
} FwSplit;

// A one-output forest with a draw axis; see Shapes and Forest in workbench.forest.
typedef struct {
    // The distinct tests, with those of one feature together.
    const int32_t *feature;
    const double *threshold;
    const uint8_t *flags;
    const int64_t *set_start;
    const uint32_t *set_words;
    // Each shape's splits, parents first, and its leftmost leaf.
    const int64_t *split_start;
    const FwSplit *splits;
    const int32_t *first_leaf;
    // Each tree of each draw.
    const int32_t *tree_shape;
    const int64_t *value_start;
    const double *values;
    int64_t n_tests, most_set_words, n_shapes, n_draws, n_trees;
} FwPosterior;

enum { FW_TILE = 1024 };

// The rest are compiled for each instruction set, whose name ends theirs: fw_predict_tile_avx2, and so on.

// Sets out[draw * stride + row] to each draw's sum of trees, plus `base`, for at most FW_TILE rows.
// They are given as x[feature][row], with each feature padded to a multiple of FW_ROW_PADDING rows.
FW_API int FW_PER_ISA(fw_predict_tile)(const FwPosterior *posterior, const double *x, int n_rows, double base,
                                       double *out, int64_t stride);

// Adds the sum over j of slopes[draw][j] * x[j][row] to out[draw * stride + row]. x is padded as above.
FW_API void FW_PER_ISA(fw_add_lines)(const double *slopes, int64_t n_draws, int64_t n_columns,
                                     const double *x, int n_rows, double *out, int64_t stride);

// Of each column of draws[draw][column], ends[column] gets four values: those of the two rising ranks,
// counted from 0, each followed by the next value up (or by itself, if it is the greatest). A NaN makes all
// four NaN.
FW_API int FW_PER_ISA(fw_find_ends)(const double *draws, int64_t n_draws, int64_t n_columns,
                                    const int64_t ranks[2], double *ends);
