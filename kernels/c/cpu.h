// The instruction sets that kernels are built for, and how a library picks one at run time.
#pragma once

#define FW_API __attribute__((visibility("default")))
#ifdef FW_SANITIZE  // checking every unrolled copy would take minutes to compile
#define FW_INLINE static inline
#else
#define FW_INLINE static inline __attribute__((always_inline))
#endif

typedef enum { FW_PORTABLE, FW_AVX2, FW_AVX512, FW_NEON } FwIsa;  // as in forest_kernels/isa.py

FW_API int fw_isa_usable(FwIsa isa);
FW_API const char *fw_build(void);

// In a file compiled per instruction set, FW_PER_ISA(table) is table_avx2, table_neon and so on.
#define FW_JOIN_(name, isa) name##_##isa
#define FW_JOIN(name, isa) FW_JOIN_(name, isa)
#define FW_PER_ISA(name) FW_JOIN(name, FW_ISA)

#if defined(FW_EMULATE)
#define FW_VECTOR_COPIES(name) 0, &name##_avx512, &name##_neon
#elif defined(FW_HAVE_AVX2)
#define FW_VECTOR_COPIES(name) &name##_avx2, &name##_avx512
#elif defined(FW_HAVE_NEON)
#define FW_VECTOR_COPIES(name) 0, 0, &name##_neon
#else
#define FW_VECTOR_COPIES(name) 0
#endif

// Declares each instruction set's copy of a table of kernels, and name(isa) to pick one.
#define FW_DISPATCH(Table, name)                                                      \
    extern const Table name##_portable, name##_avx2, name##_avx512, name##_neon;      \
    static inline const Table *name(FwIsa isa) {                                      \
        const Table *built[FW_NEON + 1] = {&name##_portable, FW_VECTOR_COPIES(name)}; \
        return built[isa];                                                            \
    }
