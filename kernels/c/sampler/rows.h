// Sets of rows. Rows go 64 to a word, one bit for each, and a set lists only the words that it touches.
// Like rows lie together (see order.c), so most leaves touch few words.
//
// A large table is dealt into shards, which threads share out, and a set has a list for each. The number
// of shards depends on the rows alone, so that sums run in the same order on any number of threads.
#pragma once
#include "arena.h"
#include "team.h"

enum { MAX_SHARDS = 16, N_SIZES = 32 };

typedef struct __attribute__((packed, aligned(4))) {
    uint64_t bits;
    uint32_t at;  // the word's first row, over 64
} Word;

typedef struct {
    int n_words;
    Word word[];  // in rising order, with room for one more
} List;

typedef struct {
    char *lists;  // one for each shard, `stride` bytes apart
    int stride;
    int count;
} RowSet;

typedef struct {
    int n_rows, n_words, n_shards;
    int n_threads;
    Team *team;
    int unit_bits;  // strides are multiples of 2^unit_bits: whole cache lines, which threads should not share
    Pool pool[N_SIZES + 1];
} Shards;

static inline List *list_of(RowSet set, int shard) {
    return (List *)(set.lists + (size_t)shard * set.stride);
}

// Asks for the start of a list that has left the cache. A pass over the list reads ahead from there.
static inline void fetch_list(RowSet set, int shard) {
    fetch_lines(list_of(set, shard), 8);
}

static inline int first_word(const Shards *shards, int shard) {
    return (int)((int64_t)shards->n_words * shard / shards->n_shards);
}

#define EACH_WORD(each, list) \
    for (const Word *each = (list)->word, *last_ = each + (list)->n_words; each < last_; each++)
#define EACH_BIT(row, word)                                                      \
    for (uint64_t rest_ = (word)->bits, first_ = (uint64_t)(word)->at * 64, row; \
         rest_ && (row = first_ + __builtin_ctzll(rest_), 1); rest_ &= rest_ - 1)
#define EACH_ROW(row, set, shards)                              \
    for (int shard_ = 0; shard_ < (shards)->n_shards; shard_++) \
        EACH_WORD(word_, list_of(set, shard_))                  \
            EACH_BIT(row, word_)

void shards_init(Shards *shards, Arena *arena, int n_rows);

// Calls task(context, shard) for each. A shard goes to the same thread each time, and stays in its cache.
static inline void shards_run(Shards *shards, Task *task, void *context) {
    if (shards->n_shards == 1)
        task(context, 0);
    else
        team_run(&shards->team, task, context, shards->n_shards, shards->n_threads);
}

static inline int longest_list(const Shards *shards, RowSet set) {
    int longest = list_of(set, 0)->n_words;
    for (int shard = 1; shard < shards->n_shards; shard++) {
        int n_words = list_of(set, shard)->n_words;
        longest = n_words > longest ? n_words : longest;
    }
    return longest;
}

static inline int list_bytes(int n_words) {
    return (int)(sizeof(List) + (n_words + (size_t)1) * sizeof(Word));
}

// With nothing set.
static inline RowSet set_with_room(Shards *shards, int n_words) {
    int n_units = ((list_bytes(n_words) - 1) >> shards->unit_bits) + 1;
    return (RowSet){.lists = pool_take(&shards->pool[n_units]), .stride = n_units << shards->unit_bits};
}

RowSet set_of_all(Shards *shards);
RowSet set_joining(Shards *shards, RowSet first, RowSet second, int room);  // with no count

static inline void set_release(Shards *shards, RowSet set) {
    pool_return(&shards->pool[set.stride >> shards->unit_bits], set.lists);
}
