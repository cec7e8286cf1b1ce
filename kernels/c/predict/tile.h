// The sweep's tile of rows, and masks: vectors with one bit for each of its rows.
#pragma once
#include "vector.h"

// A tile is eight slices of VECTOR_BYTES rows. In a mask, row r of slice k is bit k of byte r.
typedef vu64 Mask;
enum { TILE = 8 * VECTOR_BYTES };

// A loop of a few turns, known when compiling, which is unrolled so that its arrays stay in registers.
#define PRAGMA(text) _Pragma(#text)
#if defined(FW_SANITIZE) || defined(FW_EMULATE)  // which would take minutes to compile
#define UNROLL(most)
#elif defined(__clang__)  // which, given a count, unrolls too late to keep the arrays out of memory
#define UNROLL(most) PRAGMA(clang loop unroll(full))
#else
#define UNROLL(most) PRAGMA(GCC unroll most)
#endif
#define EACH(i, n) UNROLL(16) for (size_t i = 0; i < (n); i++)

FW_INLINE int any_bit(Mask mask) {
    uint64_t bits = 0;
    EACH(i, LANES64)
        bits |= mask[i];
    return bits != 0;
}

// Within each group of 2 * distance bits, trades a's upper half for b's lower half.
FW_INLINE void trade_bits(Mask *a, Mask *b, const int distance) {
    uint64_t lower_halves = UINT64_MAX / ((UINT64_C(1) << distance) + 1);
    Mask differences = ((*a >> distance) ^ *b) & lower_halves;
    *b ^= differences;
    *a ^= differences << distance;
}

// Transposes 8 x 8 matrices of cells, `cell` bits each, whose rows are masks[0], masks[step] and so on.
// With cells of one bit, eight slices of bytes become a mask for each of their bits, and back.
FW_INLINE void transpose(Mask *masks, const int step, const int cell) {
    Mask m[8];
    EACH(i, 8)
        m[i] = masks[i * step];
    EACH(round, 3) {
        int distance = 4 >> round;
        EACH(i, 8)
            if (!(i & distance))
                trade_bits(&m[i], &m[i + distance], distance * cell);
    }
    EACH(i, 8)
        masks[i * step] = m[i];
}
