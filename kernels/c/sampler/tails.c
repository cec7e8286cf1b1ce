// The order statistics that an interval needs, from each column of draws, without sorting it.
#include <math.h>
#include <stdbool.h>

#include "lanes.h"
#include "sampler.h"

enum { COLUMNS = 8, VECTORS = COLUMNS / LANES64 };  // taken together: a cache line of each draw

typedef union {
    vf64 vector[VECTORS];
    double column[COLUMNS];
} Line;

// Brings the values below the pivot, or else those not above it, to the front, and counts them.
FW_INLINE int64_t partition(double *x, int64_t n, double pivot, bool takes_equal) {
    int64_t count = 0;
    for (int64_t i = 0; i < n; i++) {
        double value = x[i];
        x[i] = x[count];
        x[count] = value;
        count += takes_equal ? !(value > pivot) : value < pivot;
    }
    return count;
}

// The value of this rank, counted from 0, and the next one if there is one. By quickselect.
static void select_pair(double *x, int64_t n, int64_t rank, double *pair) {
    double next = INFINITY;
    bool is_last = rank == n - 1;
    for (uint64_t random = 1;;) {
        random = random * 6364136223846793005 + 1442695040888963407;
        double pivot = x[(int64_t)((unsigned __int128)random * (uint64_t)n >> 64)];
        int64_t n_low = partition(x, n, pivot, false);
        if (rank < n_low) {
            n = n_low;
            next = pivot;
            continue;
        }
        if (!n_low)
            n_low = partition(x, n, pivot, true);
        if (rank < n_low) {  // among values that all equal the pivot
            for (int64_t i = rank + 1; i < n; i++)
                next = x[i] < next ? x[i] : next;
            pair[0] = pivot;
            pair[1] = is_last ? pivot : next;
            return;
        }
        x += n_low;
        n -= n_low;
        rank -= n_low;
    }
}

// Deals the draws into hands. Every hand has a draw that is at most `low`, and one that is at least `high`.
// So no draw between those bounds is among the n_hands least or greatest.
static void find_bounds(const Line *draws, int64_t n_draws, int64_t n_hands, Line *low, Line *high) {
    for (int k = 0; k < VECTORS; k++) {
        vf64 none = (vf64){0} - INFINITY, bound = none, negated_bound = none;
        for (int64_t hand = 0; hand < n_hands; hand++) {
            vf64 most = none, negated_least = none;
            for (int64_t draw = hand; draw < n_draws; draw += n_hands) {
                most = larger(draws[draw].vector[k], most);
                negated_least = larger(-draws[draw].vector[k], negated_least);
            }
            bound = larger(-negated_least, bound);
            negated_bound = larger(-most, negated_bound);
        }
        low->vector[k] = bound;
        high->vector[k] = -negated_bound;
    }
}

// Copies each column's draws that are not between the bounds to kept[column * n_draws], and counts them.
static void keep_tails(const Line *draws, int64_t n_draws, Line low, Line high, double *kept,
                       int64_t *count) {
    for (int k = 0; k < VECTORS; k++) {
        double *end[LANES64];
        for (int i = 0; i < LANES64; i++)
            end[i] = kept + (k * LANES64 + i) * n_draws;
        for (int64_t draw = 0; draw < n_draws; draw++) {
            vf64 x = draws[draw].vector[k];
            uint64_t is_kept = ~true_bits((x > low.vector[k]) & (x < high.vector[k]));
            for (int i = 0; i < LANES64; i++) {
                *end[i] = draws[draw].column[k * LANES64 + i];
                end[i] += is_kept >> i & 1;
            }
        }
        for (int i = 0; i < LANES64; i++)
            count[k * LANES64 + i] = end[i] - (kept + (k * LANES64 + i) * n_draws);
    }
}

static void select_ends(double *kept, int64_t n_kept, int64_t n_draws, const int64_t *ranks, double *ends) {
    bool has_nan = false;
    for (int64_t i = 0; i < n_kept; i++)
        has_nan |= kept[i] != kept[i];
    if (has_nan) {
        ends[0] = ends[1] = ends[2] = ends[3] = NAN;
        return;
    }
    select_pair(kept, n_kept, ranks[0], ends);
    select_pair(kept, n_kept, ranks[1] - (n_draws - n_kept), ends + 2);
}

int FW_PER_ISA(fw_find_ends)(const double *draws, int64_t n_draws, int64_t n_columns, const int64_t ranks[2],
                             double *ends) {
    Line *lines = aligned_alloc(sizeof(Line), 2 * n_draws * sizeof(Line));
    if (!lines)
        return FW_NO_MEMORY;
    double *kept = (double *)(lines + n_draws);
    int64_t n_hands = ranks[0] + 2 > n_draws - ranks[1] ? ranks[0] + 2 : n_draws - ranks[1];
    for (int64_t first = 0; first < n_columns; first += COLUMNS) {
        int64_t width = n_columns - first < COLUMNS ? n_columns - first : COLUMNS, count[COLUMNS];
        for (int64_t draw = 0; draw < n_draws; draw++) {
            const double *given = draws + draw * n_columns + first;
            read_ahead(given, 16 * n_columns * sizeof(double) + sizeof(Line) - 1);
            if (width == COLUMNS)
                memcpy(&lines[draw], given, sizeof(Line));
            else
                for (int i = 0; i < COLUMNS; i++)
                    lines[draw].column[i] = given[i < width ? i : 0];
        }
        Line low, high;
        find_bounds(lines, n_draws, n_hands, &low, &high);
        keep_tails(lines, n_draws, low, high, kept, count);
        for (int i = 0; i < width; i++)
            select_ends(kept + i * n_draws, count[i], n_draws, ranks, ends + 4 * (first + i));
    }
    free(lines);
    return 0;
}
