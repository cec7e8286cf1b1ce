// The vector partition of rung 12 of the grow-from-root ladder.
#include "vector.h"

// pack(rows, mask) moves the lanes named by the mask to the front; below(bins, cut) makes the mask.
#if defined(FW_ISA_AVX512)
FW_INLINE unsigned below(vi32 bins, int cut) {
    return _mm512_cmple_epi32_mask((__m512i)bins, _mm512_set1_epi32(cut));
}
FW_INLINE vu32 pack(vu32 rows, unsigned mask) {
    return (vu32)_mm512_maskz_compress_epi32((uint16_t)mask, (__m512i)rows);
}
#else
static vu32 packings[1 << LANES32];

__attribute__((constructor)) static void list_packings(void) {
    for (unsigned mask = 0; mask < 1 << LANES32; mask++)
        for (unsigned lane = 0, next = 0; lane < LANES32; lane++)
            if (mask >> lane & 1) packings[mask][next++] = lane;
}

#if defined(FW_ISA_AVX2)
FW_INLINE unsigned below(vi32 bins, int cut) { return _mm256_movemask_ps((__m256)(bins <= cut)); }
FW_INLINE vu32 pack(vu32 rows, unsigned mask) {
    return (vu32)_mm256_permutevar8x32_epi32((__m256i)rows, (__m256i)packings[mask]);
}
#else
FW_INLINE unsigned below(vi32 bins, int cut) {
    vi32 bits = (bins <= cut) & (vi32){1, 2, 4, 8};
    return bits[0] | bits[1] | bits[2] | bits[3];
}
FW_INLINE vu32 pack(vu32 rows, unsigned mask) {
    vu32 lanes = packings[mask];
#if defined(FW_ISA_NEON)
    return (vu32)vqtbl1q_u8((uint8x16_t)rows, (uint8x16_t)(lanes * 0x04040404 + 0x03020100));
#else
    return (vu32){rows[lanes[0]], rows[lanes[1]], rows[lanes[2]], rows[lanes[3]]};
#endif
}
#endif
#endif

// Moves the rows with column[row] <= cut to the front, keeping the order of both sides, and counts them.
// `spare` has room for `count` rows.
FW_API int64_t FW_PER_ISA(fw_partition)(uint32_t *rows, int64_t count, const uint8_t *column, int cut,
                                        uint32_t *spare) {
    int64_t read = 0, left = 0, right = 0;
    // Whole vectors are stored, but never past the rows that have been read.
    for (; read + LANES32 <= count; read += LANES32) {
        vu32 block = *(const vu32 *)(rows + read);
        vi32 bins = {0};
        for (int lane = 0; lane < LANES32; lane++) bins[lane] = column[rows[read + lane]];
        unsigned mask = below(bins, cut);
        *(vu32 *)(rows + left) = pack(block, mask);
        *(vu32 *)(spare + right) = pack(block, mask ^ ((1u << LANES32) - 1));
        left += __builtin_popcount(mask);
        right = read + LANES32 - left;
    }
    for (; read < count; read++) {
        if (column[rows[read]] <= cut) rows[left++] = rows[read];
        else spare[right++] = rows[read];
    }
    memcpy(rows + left, spare, right * sizeof *rows);
    return left;
}
