#include "arena.h"

#include <stdlib.h>
#include <sys/mman.h>

#ifndef MADV_HUGEPAGE
#define MADV_HUGEPAGE MADV_NORMAL
#endif
enum { HUGE_PAGE = 1 << 21 };

// A small arena takes each piece from the heap. So does any arena under a sanitizer, which watches the heap.
#ifdef FW_SANITIZE
static const size_t HEAP_BYTES = SIZE_MAX;
#else
static const size_t HEAP_BYTES = 1 << 19;
#endif

typedef struct Block {
    struct Block *older;
    void *mapping;  // NULL if the memory follows this header
    size_t bytes;
} Block;

static Block *add_block(Arena *arena, size_t bytes) {
    Block *block = calloc(1, sizeof *block + bytes);
    if (!block)
        longjmp(arena->exhausted, 1);
    block->older = arena->blocks;
    arena->blocks = block;
    return block;
}

static char *aligned(void *address, size_t alignment) {
    return (char *)address + -(uintptr_t)address % alignment;
}

static void ask_for_huge_pages(char *start, size_t bytes) {
    size_t before = (uintptr_t)start % 4096;
    if (bytes >= HUGE_PAGE)
        madvise(start - before, before + bytes, MADV_HUGEPAGE);
}

// A sweep visits thousands of short lists. On small pages, most visits would begin by looking up a page.
static void map_more(Arena *arena, size_t bytes) {
    Block *block = add_block(arena, 0);
    size_t room = (bytes + arena->taken / 2 + HUGE_PAGE) / HUGE_PAGE * HUGE_PAGE;
    void *mapping = mmap(NULL, room + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (mapping == MAP_FAILED)
        longjmp(arena->exhausted, 1);
    block->mapping = mapping;
    block->bytes = room + HUGE_PAGE;
    arena->next = aligned(mapping, HUGE_PAGE);
    arena->left = room;
    ask_for_huge_pages(arena->next, room);
}

void *arena_take(Arena *arena, size_t bytes) {
    arena->taken += bytes;
    if (arena->taken < HEAP_BYTES)
        return aligned(add_block(arena, bytes + CACHE_LINE) + 1, CACHE_LINE);
    // An odd number of lines, or else pieces of one size would all begin in the same set of the cache.
    bytes = ((bytes + CACHE_LINE - 1) / CACHE_LINE | 1) * CACHE_LINE;
    if (bytes > arena->left)
        map_more(arena, bytes);
    arena->left -= bytes;
    arena->next += bytes;
    return arena->next - bytes;
}

void arena_free(Arena *arena) {
    while (arena->blocks) {
        Block *block = arena->blocks;
        arena->blocks = block->older;
        if (block->mapping)
            munmap(block->mapping, block->bytes);
        free(block);
    }
}

void *buffer_extend(Buffer *buffer, Arena *arena, size_t bytes) {
    if (buffer->size + bytes > buffer->capacity) {
        size_t capacity = 2 * buffer->size + bytes;
        char *data = realloc(buffer->data, capacity);
        if (!data)
            longjmp(arena->exhausted, 1);
        ask_for_huge_pages(data, capacity);
        buffer->data = data, buffer->capacity = capacity;
    }
    buffer->size += bytes;
    return buffer->data + buffer->size - bytes;
}
