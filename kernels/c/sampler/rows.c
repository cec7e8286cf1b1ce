#include "rows.h"

enum { SHARD_ROWS = 50000 };  // fewer are not worth handing to another thread

static int longest_shard(const Shards *shards) {
    return (shards->n_words + shards->n_shards - 1) / shards->n_shards;
}

void shards_init(Shards *shards, Arena *arena, int n_rows) {
    *shards = (Shards){
        .n_rows = n_rows, .n_words = (int)(((size_t)n_rows + 63) / 64), .n_shards = 1, .n_threads = 1};
    while (shards->n_shards < MAX_SHARDS && 2 * shards->n_shards * SHARD_ROWS <= n_rows)
        shards->n_shards *= 2;
    while (1 << shards->unit_bits < CACHE_LINE ||
           (list_bytes(longest_shard(shards)) - 1) >> shards->unit_bits >= N_SIZES)
        shards->unit_bits++;
    for (size_t n_units = 1; n_units <= N_SIZES; n_units++)
        shards->pool[n_units] = (Pool){arena, n_units * shards->n_shards << shards->unit_bits, NULL};
}

RowSet set_of_all(Shards *shards) {
    RowSet all = set_with_room(shards, longest_shard(shards));
    all.count = shards->n_rows;
    for (int shard = 0; shard < shards->n_shards; shard++) {
        List *list = list_of(all, shard);
        list->n_words = 0;
        for (int at = first_word(shards, shard); at < first_word(shards, shard + 1); at++) {
            int n_bits = shards->n_rows - 64 * at;
            list->word[list->n_words++] = (Word){n_bits < 64 ? (1ull << n_bits) - 1 : UINT64_MAX, at};
        }
    }
    return all;
}

// `context` is two sets, and then their union. The merge has no branch that depends on the rows.
static void join_shard(void *context, int shard) {
    const RowSet *sets = context;
    List *first = list_of(sets[0], shard), *second = list_of(sets[1], shard),
         *whole = list_of(sets[2], shard);
    first->word[first->n_words] = second->word[second->n_words] = (Word){0, UINT32_MAX};
    Word *next = whole->word;
    for (const Word *a = first->word, *b = second->word; (a->at & b->at) != UINT32_MAX;) {
        uint64_t takes_a = a->at <= b->at, takes_b = b->at <= a->at;
        *next++ = (Word){(a->bits & -takes_a) | (b->bits & -takes_b), a->at < b->at ? a->at : b->at};
        a += takes_a;
        b += takes_b;
    }
    whole->n_words = (int)(next - whole->word);
}

RowSet set_joining(Shards *shards, RowSet first, RowSet second, int room) {
    RowSet whole = set_with_room(shards, room < longest_shard(shards) ? room : longest_shard(shards));
    shards_run(shards, join_shard, (RowSet[]){first, second, whole});
    return whole;
}
