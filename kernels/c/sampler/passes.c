#include "passes.h"

#include "lanes.h"

enum { WORD_VECTORS = 64 / LANES32 };

// Sums of uint32 lanes, carried as the high and low halves of each 64-bit pair.
typedef struct {
    vu64 pairs, high;
} LongSum;

FW_INLINE void long_add(LongSum *sum, vu32 terms) {
    sum->pairs += (vu64)terms;
    sum->high += (vu64)terms >> 32;
}

FW_INLINE uint64_t long_total(const LongSum *sum) {
    vu64 lanes = sum->pairs - (sum->high << 32) + sum->high;
    uint64_t total = 0;
    for (int i = 0; i < LANES64; i++)
        total += lanes[i];
    return total;
}

static void add(int32_t *residual, const List *rows, int32_t amount) {
    EACH_WORD(word, rows) {
        vi32 *own = (vi32 *)(residual + (size_t)word->at * 64), change[WORD_VECTORS];
        read_ahead(word, 512);
        for (int k = 0; k < WORD_VECTORS; k++)
            change[k] = keep((vi32){0} + amount, word, k);
        for (int k = 0; k < WORD_VECTORS; k++)
            own[k] += change[k];
    }
}

static int64_t sum(const int32_t *residual, const List *rows) {
    LongSum total = {0};
    EACH_WORD(word, rows) {
        const int32_t *own = residual + (size_t)word->at * 64;
        vu32 terms = (vu32){0} + (1u << 31);  // which keeps each lane's sum above 0
        read_ahead(word, 512);
        for (int k = 0; k < WORD_VECTORS; k++)
            terms += (vu32)load_kept(own, word, k);
        long_add(&total, terms);
    }
    return (int64_t)(long_total(&total) - ((uint64_t)rows->n_words * LANES32 << 31));
}

static Total sum_weighted(const int32_t *residual, const int32_t *share, const List *rows) {
    enum { BLOCK = 1024 / (64 / LANES64) };  // words whose products, of up to 2^52, fit in a lane
    __int128 total = 0;
    LongSum weights = {0};
    for (int first = 0; first < rows->n_words; first += BLOCK) {
        const Word *end = rows->word + (first + BLOCK < rows->n_words ? first + BLOCK : rows->n_words);
        vi64 products[2] = {0};  // so that one addition need not wait for the last
        for (const Word *word = rows->word + first; word < end; word++) {
            const int32_t *own = residual + (size_t)word->at * 64, *own_share = share + (size_t)word->at * 64;
            vu32 weight = {0};
            for (int k = 0; k < WORD_VECTORS; k++) {
                vi32 kept = load_kept(own_share, word, k);
                weight += (vu32)kept;
                products[k % 2] += multiply_pairs(own + k * LANES32, kept, k == WORD_VECTORS - 1);
                KEEP(products[k % 2]);
                KEEP(weight);
            }
            long_add(&weights, weight);
        }
        for (int i = 0; i < LANES64; i++)
            total += products[0][i] + products[1][i];
    }
    return (Total){total, (int64_t)long_total(&weights)};
}

typedef enum { BY_CUT, BY_LEVEL, BY_WIDE_CUT, BY_WIDE_LEVEL } Way;

FW_INLINE uint64_t wide_right(const Split *in, const uint16_t *bins, int sent_left, Way way) {
    uint64_t left = 0;
    for (int i = 0; i < 64; i++) {
        if (way == BY_WIDE_LEVEL)
            left |= (in->levels[bins[i] / 64] >> bins[i] % 64 & 1) << i;
        else
            left |= (uint64_t)((bins[i] <= in->cut) | (bins[i] == sent_left)) << i;
    }
    return ~left;
}

FW_INLINE int split_as(const Split in, const List *rows, List *left, List *right, Way way) {
    vu8 table = {0}, bit = (vu8)((vu64){0} + 0x8040201008040201);
    for (int i = 0; i < LANES8 && way == BY_LEVEL; i += 16)
        memcpy((char *)&table + i, in.levels, 16);
    // The bias makes the comparison unsigned. One more wraps the missing byte round to the lowest.
    vu8 bias = (vu8){0} + (uint8_t)(128 + in.missing_left);
    vi8 cut = (vi8)(bias + (uint8_t)in.cut);
    const void *bins = in.feature->bins;
    int count = 0, sent_left = in.missing_left ? in.feature->n_bins : -1;
    Word *next_left = left->word, *next_right = right->word;
    EACH_WORD(each, rows) {
        Word word = *each;
        read_ahead(each, 768);
        read_ahead(bins, (size_t)word.at * 64 + 3072);
        size_t first = (size_t)word.at * 64;
        uint64_t bits =
            way >= BY_WIDE_CUT ? wide_right(&in, (const uint16_t *)bins + first, sent_left, way) : 0;
        for (int i = 0; i < 64 && way < BY_WIDE_CUT; i += LANES8) {
            vu8 x = *(const vu8 *)((const uint8_t *)bins + first + i);
            if (way == BY_LEVEL)
                bits |= greater_bits((vi8){0}, (look_up(table, x >> 3) & look_up(bit, x & 7)) == 0) << i;
            else
                bits |= greater_bits((vi8)(x + bias), cut) << i;
        }
        // Both lists get the word, and keep it only if it has rows.
        bits &= word.bits;
        *next_left = (Word){word.bits ^ bits, word.at};
        *next_right = (Word){bits, word.at};
        next_left += bits != word.bits;
        next_right += bits != 0;
        count += __builtin_popcountll(bits);
    }
    left->n_words = (int)(next_left - left->word);
    right->n_words = (int)(next_right - right->word);
    return count;
}

static int split(const Split *in, const List *rows, List *left, List *right) {
    if (in->feature->is_wide && in->levels)
        return split_as(*in, rows, left, right, BY_WIDE_LEVEL);
    if (in->feature->is_wide)
        return split_as(*in, rows, left, right, BY_WIDE_CUT);
    return in->levels ? split_as(*in, rows, left, right, BY_LEVEL) : split_as(*in, rows, left, right, BY_CUT);
}

static int32_t peak(const int32_t *residual, int n_words) {
    int32_t top = 0;
    for (size_t i = 0; i < (size_t)n_words * 64; i++) {
        int32_t size = residual[i] < 0 ? -residual[i] : residual[i];
        top = size > top ? size : top;
    }
    return top;
}

static double sum_squares(const int32_t *residual, const double *weight, int n_words) {
    double lane[16] = {0}, total = 0;
    for (size_t i = 0; i < (size_t)n_words * 64; i += 16) {
        if (weight)
            for (int k = 0; k < 16; k++)
                lane[k] += (double)residual[i + k] * residual[i + k] * weight[i + k];
        else
            for (int k = 0; k < 16; k++)
                lane[k] += (double)residual[i + k] * residual[i + k];
    }
    for (int k = 0; k < 16; k++)
        total += lane[k];
    return total;
}

FW_INLINE vf64 magnitude(vf64 x) {
    return (vf64)((vi64)x & INT64_MAX);
}

static double widest_gap(const double *a, const double *b, int n_words) {
    enum { WAYS = 4 };
    vf64 lanes[WAYS] = {0};
    for (size_t i = 0; i < (size_t)n_words * 64 / LANES64; i += WAYS)
        for (size_t k = 0; k < WAYS; k++) {
            vf64 gap = ((const vf64 *)a)[i + k] - (b ? ((const vf64 *)b)[i + k] : (vf64){0});
            lanes[k] = larger(magnitude(gap), lanes[k]);
        }
    double widest = 0;
    for (int k = 0; k < WAYS; k++)
        for (int i = 0; i < LANES64; i++)
            widest = lanes[k][i] > widest ? lanes[k][i] : widest;
    return widest;
}

static void round_weights(Weights *weights, int n_words) {
    enum { WAYS = 8 / LANES64 };  // eight running sums on every instruction set
    typedef int32_t Steps __attribute__((vector_size(VECTOR_BYTES / 2), aligned(1), may_alias));
    const Weights in = *weights;
    double top = widest_gap(in.exact, NULL, n_words);
    top = top > 0 ? top : 1;
    vf64 total[WAYS] = {0}, lost[WAYS] = {0};
    vi64 n_positive = {0};
    for (size_t i = 0; i < (size_t)n_words * 64 / LANES64; i += WAYS)
        for (size_t k = 0; k < WAYS; k++) {
            vf64 weight = ((const vf64 *)in.exact)[i + k];
            vf64 steps = weight / top * (double)SHARE_STEPS;
            vf64 rounded = steps + 0x1.8p52 - 0x1.8p52;
            ((Steps *)in.share)[i + k] = __builtin_convertvector(rounded, Steps);
            total[k] += weight;
            lost[k] += larger(magnitude(rounded - steps) - WEIGHT_TOLERANCE * steps, (vf64){0});
            n_positive -= weight > 0;
        }
    *weights = (Weights){in.exact, in.share, .top = top};
    for (int k = 0; k < 8; k++) {
        weights->total += total[k / LANES64][k % LANES64];
        weights->lost += lost[k / LANES64][k % LANES64] / SHARE_STEPS * top;
    }
    for (int i = 0; i < LANES64; i++)
        weights->n_positive += (double)n_positive[i];
}

// In these two, a step is a power of two, so multiplying by its inverse is exact.
static void to_fit(const double *response, const int32_t *fixed, double step, double shift, int n,
                   double *fit) {
    double per_step = 1 / step;
    for (int i = 0; i < n; i++)
        fit[i] = (nearest_whole(response[i] * per_step) - fixed[i]) * step - shift;
}

static void to_fixed(const double *response, const double *fit, double step, int n, int32_t *fixed) {
    double per_step = 1 / step;
    for (int i = 0; i < n; i++)
        fixed[i] = (int32_t)(nearest_whole(response[i] * per_step) - fit[i] * per_step);
}

const Passes FW_PER_ISA(passes_for) = {
    add, sum, sum_weighted, split, peak, sum_squares, round_weights, widest_gap, to_fit, to_fixed,
};
