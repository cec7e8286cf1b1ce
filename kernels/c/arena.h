// Memory that is freed all at once. Running out jumps back to the entry point, so no other code checks.
#pragma once
#include <setjmp.h>
#include <stddef.h>
#include <stdint.h>

enum { CACHE_LINE = 64 };

typedef struct {
    struct Block *blocks;
    char *next;  // the unused end of the latest mapping
    size_t left, taken;
    jmp_buf exhausted;
} Arena;

// Hands out blocks of one size, and reuses the latest one returned while it is still in cache.
typedef struct {
    Arena *arena;
    size_t block_bytes;
    void *spare;
} Pool;

typedef struct {
    char *data;
    size_t size, capacity;
} Buffer;

void *arena_take(Arena *arena, size_t bytes);  // zeroed, aligned to a cache line
void arena_free(Arena *arena);
void *buffer_extend(Buffer *buffer, Arena *arena, size_t bytes);  // the new bytes, not cleared

// Begins to load some cache lines, which need not exist.
static inline void fetch_lines(const void *first, int n_lines) {
    for (int line = 0; line < n_lines; line++)
        __builtin_prefetch((const void *)((uintptr_t)first + CACHE_LINE * line));
}

static inline void *pool_take(Pool *pool) {
    void *block = pool->spare;
    if (!block)
        return arena_take(pool->arena, pool->block_bytes);
    __builtin_memcpy(&pool->spare, block, sizeof block);
    return block;
}

static inline void pool_return(Pool *pool, void *block) {
    if (!block)
        return;
    __builtin_memcpy(block, &pool->spare, sizeof block);
    pool->spare = block;
}
