// A call: rows are shared among threads, and each tile is checked, scored and linked.
#include <pthread.h>
#include <stdatomic.h>

#include "keys.h"

typedef struct {
    const FwPredictor *predictor;
    Rows rows;
    int64_t n_rows, unit_rows;
    const void *margins;
    int mode;
    void *out;
    atomic_int status;
} Call;

static pthread_key_t scratch_key;

__attribute__((constructor)) static void make_scratch_key(void) {
    pthread_key_create(&scratch_key, free);
}

static size_t aligned(size_t bytes) {
    return (bytes + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
}

// Each thread keeps one block, which begins with its size, until it exits.
static char *thread_scratch(size_t bytes) {
    size_t *block = pthread_getspecific(scratch_key);
    if (!block || *block < bytes) {
        free(block);
        pthread_setspecific(scratch_key, block = aligned_alloc(CACHE_LINE, CACHE_LINE + aligned(bytes)));
        if (!block)
            return NULL;
        *block = bytes;
    }
    return (char *)block + CACHE_LINE;
}

// Libraries refuse such values in any column, whether or not a tree reads it.
static int check_rows(const FwForest *f, const Rows *rows, int n_rows) {
    for (int64_t i = 0; i < f->n_complete; i++)
        for (int row = 0; row < n_rows; row++)
            if (isnan(stored_cell(rows, row, f->complete_columns[i])))
                return FW_FOUND_NAN;
    if (f->allow_nan && f->allow_infinity)
        return FW_OK;
    for (int row = 0; row < n_rows; row++)
        for (int64_t feature = 0; feature < f->n_inputs; feature++) {
            double x = read_cell(f, rows, row, feature);
            if (isfinite(x))
                continue;
            if (isnan(x) ? !f->allow_nan : !f->allow_infinity)
                return isnan(x) ? FW_FOUND_NAN : FW_FOUND_INFINITY;
        }
    return FW_OK;
}

static void run_function(const FwPredictor *p, const Rows *rows, int n_rows, double *raw, void *scratch) {
    const FwForest *f = &p->forest;
    int by_block = p->plan.kernel == FW_BLOCK_FUNCTION;
    for (int row = 0; row < n_rows; row++) {
        for (int64_t i = 0; i < f->n_features; i++) {
            double x = read_value(f, rows, row, i, NUMBER);
            if (by_block || f->double_input)
                ((double *)scratch)[by_block * row * f->n_features + i] = x;
            else
                ((float *)scratch)[i] = (float)x;
        }
        if (!by_block)
            p->plan.row_function(scratch, raw + row * f->n_outputs);
    }
    if (by_block)
        p->plan.block_function(p->plan.context, scratch, n_rows, raw);
}

static void start_sums(const Call *call, int64_t first_row, int n_rows, double *raw) {
    const FwForest *f = &call->predictor->forest;
    int64_t n_outputs = f->n_outputs, first = first_row * n_outputs;
    if (call->margins) {
        const double *doubles = call->margins;
        const float *floats = call->margins;
        for (int64_t i = 0; i < n_rows * n_outputs; i++)
            raw[i] = f->double_sums ? doubles[first + i] : floats[first + i];
    } else {
        for (int64_t output = 0; output < n_outputs; output++)
            for (int row = 0; row < n_rows; row++)
                raw[row * n_outputs + output] = f->base[output];
    }
}

static void run_kernel(const FwPredictor *p, const Rows *rows, int n_rows, double *raw, float *floats,
                       void *scratch) {
    const FwForest *f = &p->forest;
    int64_t n_sums = n_rows * f->n_outputs;
    for (int64_t i = 0; !f->double_sums && i < n_sums; i++)
        floats[i] = (float)raw[i];
    const Kernel *kernel = p->sweep && n_rows >= p->plan.sweep_from ? p->sweep : p->other;
    kernel->add_trees(p, rows, n_rows, f->double_sums ? (void *)raw : floats, scratch);
    for (int64_t i = 0; i < n_sums; i++)
        raw[i] = f->double_sums ? raw[i] / f->divisor : floats[i] / (float)f->divisor;
}

// Feature by feature, so that the additions of different rows overlap.
static void add_linear_term(const FwForest *f, const Rows *rows, int n_rows, double *raw) {
    int64_t n_outputs = f->n_outputs;
    for (int64_t j = 0; j < f->n_slopes; j++) {
        double low = f->linear_low[j], high = f->linear_high[j], centre = f->linear_centre[j];
        for (int row = 0; row < n_rows; row++) {
            double x = read_value(f, rows, row, f->linear_features[j], NUMBER);
            if (isnan(x))
                continue;
            x = x < low ? low : x;
            x = x > high ? high : x;
            for (int64_t k = 0; k < n_outputs; k++)
                raw[row * n_outputs + k] += f->linear_slopes[k * f->n_slopes + j] * (x - centre);
        }
    }
    for (int64_t i = 0; !f->double_sums && i < n_rows * n_outputs; i++)
        raw[i] = (float)raw[i];
}

static void write_out(const Call *call, double *scores, int64_t first_row, int n_rows) {
    const FwForest *f = &call->predictor->forest;
    int64_t width = call->mode & FW_RAW ? f->n_outputs : linked_width(f), step = 1;
    if (!(call->mode & FW_RAW))
        apply_link(f, scores, n_rows);
    if (f->second_column_only && !(call->mode & (FW_RAW | FW_ALL_COLUMNS)))
        scores++, width = 1, step = 2;
    for (int64_t i = 0, at = first_row * width; i < n_rows * width; i++, at++) {
        if (f->double_sums)
            ((double *)call->out)[at] = scores[i * step];
        else
            ((float *)call->out)[at] = (float)scores[i * step];
    }
}

static void score_units(void *context, int64_t begin, int64_t end) {
    Call *call = context;
    const FwPredictor *p = call->predictor;
    size_t score_bytes = aligned(call->unit_rows * linked_width(&p->forest) * sizeof(double));
    size_t used_bytes = 2 * score_bytes + aligned(p->scratch_bytes);
    char *scratch = thread_scratch(used_bytes + call->unit_rows * statistics_bytes(&p->forest));
    int status = scratch ? FW_OK : FW_NO_MEMORY;
    for (int64_t unit = begin; !status && unit < end; unit++) {
        int64_t first = unit * call->unit_rows;
        int n_rows = (int)at_most(call->unit_rows, call->n_rows - first);
        Rows rows = call->rows;
        rows.data += first * rows.row_stride;
        if ((status = check_rows(&p->forest, &rows, n_rows)))
            break;
        if (p->forest.n_tables)
            rows = with_statistics(&p->forest, &rows, n_rows, scratch + used_bytes);
        double *scores = (double *)scratch;
        start_sums(call, first, n_rows, scores);
        if (p->lanes)
            run_kernel(p, &rows, n_rows, scores, (float *)(scratch + score_bytes), scratch + 2 * score_bytes);
        else
            run_function(p, &rows, n_rows, scores, scratch + 2 * score_bytes);
        if (p->forest.n_slopes)
            add_linear_term(&p->forest, &rows, n_rows, scores);
        write_out(call, scores, first, n_rows);
    }
    if (status)
        atomic_store(&call->status, status);
}

static int64_t divide_up(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

int fw_score(const FwPredictor *p, const void *rows, int64_t n_rows, int64_t row_stride,
             int64_t column_stride, const void *margins, int mode, void *out) {
    if (!n_rows)
        return FW_OK;
    int flush = p->forest.flush_near_zero && !(mode & FW_FROM_SPARSE);
    int64_t n_threads = p->plan.force_threads ? n_rows : n_rows / p->plan.rows_per_thread;
    n_threads = n_threads < 1 ? 1 : n_threads < p->plan.n_threads ? n_threads : p->plan.n_threads;
    // Units are no longer than a tile, and come to about a whole number for each thread.
    int64_t unit_rows = divide_up(n_rows, n_threads * divide_up(n_rows, n_threads * p->tile_rows));
    if (unit_rows > 4 * WAYS)
        unit_rows = divide_up(unit_rows, WAYS) * WAYS;
    Rows given = {rows, row_stride, column_stride, mode & FW_DOUBLE_ROWS, flush};
    Call call = {p, given, n_rows, unit_rows, margins, mode, out, FW_OK};
    Work work = {score_units, &call, divide_up(n_rows, unit_rows), (int)n_threads};
    if (n_threads == 1)
        score_units(&call, 0, work.n_units);
    else
        p->plan.backend(&work);
    return atomic_load(&call.status);
}

int fw_score_row(const FwPredictor *p, const void *row, int mode, void *out) {
    return fw_score(p, row, 1, 0, mode & FW_DOUBLE_ROWS ? sizeof(double) : sizeof(float), NULL, mode, out);
}
