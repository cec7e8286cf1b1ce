// The back ends that run on the process's one team of threads: equal shares, and work stealing. In the
// second, each thread works through its own range from the front, and then takes the back half of another's.
#include <pthread.h>
#include <stdatomic.h>

#include "predict.h"
#include "team.h"

static Team *team;
static atomic_int is_busy;

// A forked child has none of the threads, and starts its own.
static void forget_team(void) {
    team = NULL;
    atomic_store(&is_busy, 0);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_team);
}

// A caller that finds the team busy does every share itself.
static void run_shares(Task *share, void *context, int n_threads) {
    int is_ours = !atomic_exchange(&is_busy, 1);
    team_run(&team, share, context, n_threads, is_ours ? n_threads : 1);
    if (is_ours)
        atomic_store(&is_busy, 0);
}

static void run_equal_share(void *context, int i) {
    const Work *work = context;
    work->task(work->context, share_start(work, i), share_start(work, i + 1));
}

void fw_run_pool(Work *work) {
    run_shares(run_equal_share, work, work->n_threads);
}

typedef struct {
    Work work;
    struct {
        _Alignas(64) _Atomic uint64_t units;  // end << 32 | begin, so that one exchange moves either
    } ranges[MAX_TEAM];
} Stealing;

static uint64_t range(uint64_t begin, uint64_t end) {
    return end << 32 | begin;
}

static int steal(Stealing *s, int thief) {
    for (int i = 1; i < s->work.n_threads; i++) {
        _Atomic uint64_t *theirs = &s->ranges[(thief + i) % s->work.n_threads].units;
        for (uint64_t seen = atomic_load(theirs); (uint32_t)seen < seen >> 32;) {
            uint64_t begin = (uint32_t)seen, end = seen >> 32, middle = (begin + end) / 2;
            if (atomic_compare_exchange_weak(theirs, &seen, range(begin, middle))) {
                atomic_store(&s->ranges[thief].units, range(middle, end));
                return 1;
            }
        }
    }
    return 0;
}

static void work_and_steal(void *context, int index) {
    Stealing *s = context;
    _Atomic uint64_t *mine = &s->ranges[index].units;
    do {
        for (uint64_t seen; seen = atomic_load(mine), (uint32_t)seen < seen >> 32;)
            if (atomic_compare_exchange_weak(mine, &seen, seen + 1))
                s->work.task(s->work.context, (uint32_t)seen, (uint32_t)seen + 1);
    } while (steal(s, index));
}

void fw_run_stealing(Work *work) {
    Stealing s;  // not cleared: few of the ranges are used
    s.work = *work;
    for (int i = 0; i < work->n_threads; i++)
        atomic_init(&s.ranges[i].units, range(share_start(work, i), share_start(work, i + 1)));
    run_shares(work_and_steal, &s, work->n_threads);
}
