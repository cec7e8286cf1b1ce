// Scoring a forest. The structures here are mirrored in forest_kernels/predict.py.
#pragma once
#include "forest.h"

enum {
    FW_IDENTITY,
    FW_EXP,
    FW_SIGMOID,
    FW_SOFTMAX,
    FW_SOFTPLUS,
    FW_SIGNED_SQUARE,
    FW_STEP,
    FW_PROBIT,
    FW_ISOLATION,
    FW_SORTED,
    FW_RISING_SOFTPLUS,
    FW_NONNEGATIVE,
    FW_N_LINKS
};
enum { FW_ANY_COMPARISON, FW_FLOAT, FW_QUANTIZED, FW_FLINT };
enum { FW_ANY_KERNEL, FW_SWEEP, FW_WALK, FW_ROW_SWEEP, FW_ROW_FUNCTION, FW_BLOCK_FUNCTION };
enum { FW_DOUBLE_ROWS = 1, FW_RAW = 2, FW_FROM_SPARSE = 4, FW_ALL_COLUMNS = 8 };  // a call's mode
enum { RANGES_PER_KEY = 8 };  // in the directory of a table of statistics

// A thread back end calls the task on ranges that together cover 0 to n_units once, on up to n_threads
// threads of which the caller is one, and returns when all are done.
typedef struct {
    void (*task)(void *context, int64_t begin, int64_t end);
    void *context;
    int64_t n_units;
    int n_threads;
} Work;
typedef void FwBackend(Work *work);

FW_API FwBackend fw_run_pool, fw_run_stealing, fw_run_openmp;

// Where the i-th of the equal shares begins.
static inline int64_t share_start(const Work *work, int i) {
    return work->n_units * i / work->n_threads;
}

// Code from elsewhere, run in place of our kernels on rows to which the input rules are applied.
// A row function takes a float row unless double_input, and starts its sums from the forest's base.
// A block function starts them from what `raw` holds.
typedef void FwRowFunction(const void *row, double *raw);
typedef void FwBlockFunction(void *context, const double *rows, int64_t n_rows, double *raw);

// What is asked for, of a forest of one draw. fw_prepare settles what was left open, and the last two fields.
typedef struct {
    int32_t isa, kernel, comparison, n_threads, force_threads;
    FwBackend *backend;
    FwRowFunction *row_function;
    FwBlockFunction *block_function;
    void *context;
    int64_t sweep_from;       // 0 without a sweep; tiles of fewer rows go to `kernel`
    int64_t rows_per_thread;  // a thread is not woken for less, unless forced
} FwPlan;

typedef struct FwPredictor FwPredictor;

FW_API int fw_prepare(const FwForest *forest, FwPlan *plan, FwPredictor **predictor);
FW_API void fw_release(FwPredictor *predictor);

// Strides are in bytes. `out` is row-major, in the precision of the sums. So is `margins`, which
// may be null: what each row's sums start from, in place of the base.
FW_API int fw_score(const FwPredictor *predictor, const void *rows, int64_t n_rows, int64_t row_stride,
                    int64_t column_stride, const void *margins, int mode, void *out);
FW_API int fw_score_row(const FwPredictor *predictor, const void *row, int mode, void *out);

// CatBoost's hash of each label. The labels' bytes lie end to end.
FW_API void fw_hash_labels(const uint8_t *text, const int64_t *lengths, int64_t n_labels, double *hashes);
