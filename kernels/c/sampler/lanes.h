// The steps that the vector extension cannot express well: between lanes and bits, and byte look-up.
#pragma once
#include "vector.h"

// Those of the 64 bits at `rows` that begin with vector k's. Read from memory, they need no shuffle.
FW_INLINE uint32_t load_bits(const void *rows, int k) {
    uint32_t bits;
    memcpy(&bits, (const char *)rows + k * LANES32 / 32 * 4, sizeof bits);
    return bits;
}

// Takes v as vector k of 64 numbers, and zeroes those whose bits at `rows` are clear.
FW_INLINE vi32 keep(vi32 v, const void *rows, int k) {
#if defined(FW_ISA_AVX512)
    uint16_t bits;
    memcpy(&bits, (const char *)rows + 2 * k, sizeof bits);
    return (vi32)_mm512_maskz_mov_epi32(bits, (__m512i)v);
#elif defined(FW_ISA_AVX2)
    vi32 bit = (vi32)((vu32){1, 2, 4, 8, 16, 32, 64, 128} << k % 4 * 8);
    v = k % 4 == 3 ? (vi32)_mm256_sign_epi32((__m256i)v, (__m256i)bit) : v;  // the top bit negates
    return (vi32)_mm256_sign_epi32((__m256i)v, (__m256i)(bit & (int32_t)load_bits(rows, k)));
#else
    vu32 bit = (vu32){1, 2, 4, 8} << k % 8 * 4;
    return v & ((load_bits(rows, k) & bit) == bit);
#endif
}

// The same for 64 numbers in memory.
FW_INLINE vi32 load_kept(const int32_t *numbers, const void *rows, int k) {
#ifdef FW_ISA_AVX2
    vu32 to_sign = (vu32){31, 30, 29, 28, 27, 26, 25, 24} - k % 4 * 8;
    return (vi32)_mm256_maskload_epi32(numbers + 8 * k, (__m256i)(load_bits(rows, k) << to_sign));
#else
    return keep(((const vi32 *)numbers)[k], rows, k);
#endif
}

// One bit for each lane in which a > b.
FW_INLINE uint64_t greater_bits(vi8 a, vi8 b) {
#if defined(FW_ISA_AVX512)
    return _mm512_cmpgt_epi8_mask((__m512i)a, (__m512i)b);
#elif defined(FW_ISA_AVX2)
    return (uint32_t)_mm256_movemask_epi8((__m256i)(a > b));
#else
    // The product gathers the low bits of eight bytes in its top byte.
    vu64 low = (vu64)(a > b) & 0x0101010101010101;
    return (low[0] * 0x0102040810204080 >> 56) | (low[1] * 0x0102040810204080 >> 56) << 8;
#endif
}

// table[index], for a table of 16 bytes that is repeated along the vector.
FW_INLINE vu8 look_up(vu8 table, vu8 index) {
#if defined(FW_ISA_AVX512)
    return (vu8)_mm512_shuffle_epi8((__m512i)table, (__m512i)index);
#elif defined(FW_ISA_AVX2)
    return (vu8)_mm256_shuffle_epi8((__m256i)table, (__m256i)index);
#elif defined(FW_ISA_NEON)
    return (vu8)vqtbl1q_u8((uint8x16_t)table, (uint8x16_t)index);
#else
    vu8 found = {0};
    for (int i = 0; i < LANES8; i++)
        found[i] = table[index[i]];
    return found;
#endif
}

// One bit for each lane of a comparison's result.
FW_INLINE uint64_t true_bits(vi64 result) {
#if defined(FW_ISA_AVX512)
    return _mm512_test_epi64_mask((__m512i)result, (__m512i)result);
#elif defined(FW_ISA_AVX2)
    return (uint64_t)_mm256_movemask_pd((__m256d)result);
#else
    return (result[0] & 1) | (result[1] & 2);
#endif
}

// Vector k of 64 bytes, each all ones or all zeros as its bit is.
FW_INLINE vu8 bytes_of_bits(uint64_t bits, int k) {
    const uint64_t EVERY_BYTE = 0x0101010101010101;
#if defined(FW_ISA_PORTABLE)
    vu8 spread = (vu8)(vu64){(bits >> 16 * k & 255) * EVERY_BYTE, (bits >> (16 * k + 8) & 255) * EVERY_BYTE};
#else
    vu64 index = {0};
    for (int i = 0; i < LANES64; i++)
        index[i] = (k * LANES64 + i) * EVERY_BYTE;
    vu8 spread = look_up((vu8)((vu64){0} + bits), (vu8)index);
#endif
    vu8 bit = (vu8)((vu64){0} + 0x8040201008040201);
    return (vu8)((spread & bit) == bit);
}

// The processor's own prefetching stops at each page's end, which tells once the rows outgrow its cache.
FW_INLINE void read_ahead(const void *address, size_t bytes) {
    __builtin_prefetch((const void *)((uintptr_t)address + bytes));
}

// b where either is NaN.
FW_INLINE vf64 larger(vf64 a, vf64 b) {
#ifdef FW_ISA_AVX2
    return (vf64)_mm256_max_pd((__m256d)a, (__m256d)b);
#else
    return (vf64)(((vi64)a & (a > b)) | ((vi64)b & ~(a > b)));
#endif
}

// The lanes' whole products, added two by two. Which two go together depends on the instruction set.
// It reads one number past the vector at `numbers`, unless that `is_last`: another thread may own the next.
FW_INLINE vi64 multiply_pairs(const int32_t *numbers, vi32 b, __attribute__((unused)) int is_last) {
    vi32 a = *(const vi32 *)numbers;
#if defined(FW_ISA_AVX512)
    __m512i odd_a = (__m512i)((vu64)a >> 32), odd_b = (__m512i)((vu64)b >> 32);
    return (vi64)_mm512_mul_epi32((__m512i)a, (__m512i)b) + (vi64)_mm512_mul_epi32(odd_a, odd_b);
#elif defined(FW_ISA_AVX2)
    vi32 odd_a = is_last ? (vi32)((vu64)a >> 32) : *(const vi32 *)(numbers + 1);
    __m256i odd = _mm256_mul_epi32((__m256i)odd_a, (__m256i)((vu64)b >> 32));
    return (vi64)_mm256_mul_epi32((__m256i)a, (__m256i)b) + (vi64)odd;
#elif defined(FW_ISA_NEON)
    int32x4_t x = (int32x4_t)a, y = (int32x4_t)b;
    return (vi64)vmlal_s32(vmull_s32(vget_low_s32(x), vget_low_s32(y)), vget_high_s32(x), vget_high_s32(y));
#else
    return (vi64){(int64_t)a[0] * b[0] + (int64_t)a[1] * b[1], (int64_t)a[2] * b[2] + (int64_t)a[3] * b[3]};
#endif
}
