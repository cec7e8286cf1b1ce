// Adds leaf values to the sums a vector of rows at a time: shuffles look up each piece of the values,
// and zips put the pieces back together.
#pragma once
#include "predictor.h"
#include "shuffle.h"

// find_values gives `size` vectors of the values of a slice's leaves, from `n_pages` pages for each piece.
// Vector j has, in each of its runs of 16 bytes, the j-th few rows of that run.
#if defined(FW_ISA_AVX512)
enum { PIECE_BYTES = 4, PAGE_LEAVES = 32, MOST_PAGES = 8 };

FW_INLINE void find_values(const uint8_t *pages, const size_t n_pages, vu8 leaf, vu8 *values,
                           const size_t size) {
    static const uint8_t by_column[16] = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    __m512i order = _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)by_column));
    vu32 leaves = (vu32)_mm512_shuffle_epi8((__m512i)leaf, order);
    vu32 words[4][2];
    EACH(j, 4)
        EACH(i, size / 4)
            words[j][i] = look_up_words(pages + 128 * i, leaves >> 8 * j, 0xffff);
    for (size_t page = 1; page < n_pages; page++)
        EACH(j, 4) {
            vu32 index = leaves >> 8 * j & 255;
            uint16_t reached = _mm512_cmpge_epu32_mask((__m512i)index, _mm512_set1_epi32(32 * (int)page));
            EACH(i, size / 4)
                words[j][i] ^= look_up_words(pages + 32 * size * page + 128 * i, index, reached);
        }
    EACH(j, 4) {
        if (size == 4)
            values[j] = (vu8)words[j][0];
        else
            zip((vu8)words[j][0], (vu8)words[j][1], 4, &values[2 * j], &values[2 * j + 1]);
    }
}
#elif defined(SHUFFLE)
enum { PIECE_BYTES = 1, PAGE_LEAVES = 16, MOST_PAGES = 16 };

FW_INLINE void find_values(const uint8_t *pages, const size_t n_pages, vu8 leaf, vu8 *values,
                           const size_t size) {
    look_up_pages(pages, n_pages, leaf, values, size);
    riffle(values, size, 1, size / 4 + 1);
}
#endif

#ifdef SHUFFLE
#define LEAF_PAGES {PIECE_BYTES, PAGE_LEAVES, MOST_PAGES}

// Copies one output's sums to vectors in the order of find_values if `load`, or else back.
FW_INLINE void copy_sums(char *sums, size_t n_outputs, size_t n_rows, vu8 *vectors, const size_t size,
                         const int load) {
    for (size_t run = 0; 16 * run < n_rows; run++)
        EACH(i, 16) {
            if (16 * run + i == n_rows)
                break;
            char *in_sums = sums + (16 * run + i) * n_outputs * size;
            char *in_vectors =
                (char *)&vectors[run / RUNS * size + i * size / 16] + run % RUNS * 16 + i * size % 16;
            memcpy(load ? in_vectors : in_sums, load ? in_sums : in_vectors, size);
        }
}

// Shuffling leaves the cache idle, so the masks that the next splits will test are fetched meanwhile.
FW_INLINE void add_slices(const uint8_t *pages, const size_t n_pages, const vu8 *leaves, size_t n_slices,
                          vu8 *sums, const Split *next, const Mask *masks, const size_t size) {
    for (const vu8 *end = leaves + n_slices; leaves < end; leaves++, sums += size) {
        vu8 values[8];
        find_values(pages, n_pages, *leaves, values, size);
        for (size_t page = 0; page < n_pages; page++)
            EACH(i, PAGE_LEAVES / 8)
                __builtin_prefetch((const char *)masks + next++->test);
        EACH(i, size) {
            if (size == 8)
                sums[i] = (vu8)((vf64)sums[i] + (vf64)values[i]);
            else
                sums[i] = (vu8)((vf32)sums[i] + (vf32)values[i]);
        }
    }
}

// Adds one tree, and returns the pages of the next.
FW_INLINE const uint8_t *add_leaf_pages(const Tree *tree, const uint8_t *pages, const vu8 *leaves,
                                        size_t n_slices, vu8 *sums, const Mask *masks, const size_t size) {
    size_t n_pages = (tree->n_leaves + PAGE_LEAVES - 1) / PAGE_LEAVES;
    const Split *next = tree[1].splits + tree[1].n_leaves;  // tree[1] is already swept
    if (n_pages == 1)
        add_slices(pages, 1, leaves, n_slices, sums, next, masks, size);
    else if (n_pages == 2)
        add_slices(pages, 2, leaves, n_slices, sums, next, masks, size);
    else if (n_pages == 4)
        add_slices(pages, 4, leaves, n_slices, sums, next, masks, size);
    else
        add_slices(pages, n_pages, leaves, n_slices, sums, next, masks, size);
    return pages + n_pages * PAGE_LEAVES * size;
}
#else
#define LEAF_PAGES {0}
#endif
