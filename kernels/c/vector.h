// Vector types as wide as the instruction set being compiled. Arithmetic and comparisons come from
// the compiler's vector extension; each library adds the few intrinsics that it needs.
#pragma once
#include <stdint.h>
#include <string.h>

#include "cpu.h"

#ifdef FW_EMULATE
#define SIMDE_ENABLE_NATIVE_ALIASES
#endif

#if defined(FW_ISA_AVX512)
#define VECTOR_BYTES 64
#ifdef FW_EMULATE
#include <simde/x86/avx512.h>
#else
#include <immintrin.h>
#endif
#elif defined(FW_ISA_AVX2)
#define VECTOR_BYTES 32
#include <immintrin.h>
#elif defined(FW_ISA_NEON)
#define VECTOR_BYTES 16
#ifdef FW_EMULATE
#include <simde/arm/neon.h>
#else
#include <arm_neon.h>
#endif
#else
#define VECTOR_BYTES 16
#endif

// Any address may be read through these types.
#define VECTOR __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias))
typedef int8_t vi8 VECTOR;
typedef uint8_t vu8 VECTOR;
typedef int16_t vi16 VECTOR;
typedef uint16_t vu16 VECTOR;
typedef int32_t vi32 VECTOR;
typedef uint32_t vu32 VECTOR;
typedef int64_t vi64 VECTOR;
typedef uint64_t vu64 VECTOR;
typedef float vf32 VECTOR;
typedef double vf64 VECTOR;

enum { LANES8 = VECTOR_BYTES, LANES32 = VECTOR_BYTES / 4, LANES64 = VECTOR_BYTES / 8 };

// Has a vector computed as it is written. GCC would regroup the work, in ways that need more registers.
#if defined(FW_ISA_AVX2) && !defined(__clang__)
#define KEEP(vector) __asm__("" : "+x"(vector))
#else
#define KEEP(vector) (void)(vector)
#endif
