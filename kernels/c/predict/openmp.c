// The pool's equal shares, on the OpenMP runtime's threads.
//
// GCC's runtime keeps a team of workers for each thread that has led a parallel region, whichever library
// began it. A forked child inherits that record without the workers, and its next region waits for them for
// ever.
#include <omp.h>
#include <pthread.h>
#include <stdio.h>

#include "threads.h"

enum { FORKED_WITHOUT_EXEC = 0x40 };  // among the process flags of Linux

typedef struct {
    FwTask *task;
    void *context;
    int64_t n_units;
    int n_threads;
} Region;

static int may_be_forked;
static _Thread_local int has_team;

// The fork may have come before this library was loaded, so only the system can say.
static int started_by_exec(void) {
    unsigned flags = FORKED_WITHOUT_EXEC;
    char line[256];
    FILE *file = fopen("/proc/self/stat", "r");
    if (!file)
        return 0;
    // The flags are the seventh field after the program's name, which ends at the last bracket.
    for (char *at = fgets(line, sizeof line, file); at && *at; at++)
        if (*at == ')')
            sscanf(at + 1, " %*c %*d %*d %*d %*d %*d %u", &flags);
    fclose(file);
    return !(flags & FORKED_WITHOUT_EXEC);
}

// A team that we leave behind would hang another library, such as LightGBM, in the child.
static void dismiss_team(void) {
#ifdef FW_OPENMP_CAN_PAUSE
    if (has_team)
        omp_pause_resource_all(omp_pause_soft);
#endif
    has_team = 0;
}

static void note_fork(void) {
    may_be_forked = 1;
}

__attribute__((constructor)) static void watch_forks(void) {
    may_be_forked = !started_by_exec();
    pthread_atfork(dismiss_team, NULL, note_fork);
}

static void *lead_region(void *argument) {
    const Region r = *(const Region *)argument;
#pragma omp parallel for schedule(static) num_threads(r.n_threads)
    for (int i = 0; i < r.n_threads; i++)
        r.task(r.context, r.n_units * i / r.n_threads, r.n_units * (i + 1) / r.n_threads);
    return NULL;
}

void fw_run_openmp(FwTask *task, void *context, int64_t n_units, int n_threads) {
    Region region = {task, context, n_units, n_threads};
    pthread_t leader;
    if (!may_be_forked) {
        has_team = 1;
        lead_region(&region);
    } else if (!pthread_create(&leader, NULL, lead_region, &region)) {  // a new thread gets a new team
        pthread_join(leader, NULL);
    } else {
        task(context, 0, n_units);
    }
}
