// The pool's equal shares, on the OpenMP runtime's threads.
//
// GCC's runtime keeps a team of workers for each thread that has led a parallel region, whichever library
// began it. A forked child inherits that record without the workers, and its next region hangs.
#include <omp.h>
#include <pthread.h>
#include <stdio.h>

#include "predict.h"

enum { FORKED_WITHOUT_EXEC = 0x40 };  // among the process flags of Linux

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
    const Work *work = argument;
#pragma omp parallel for schedule(static) num_threads(work->n_threads)
    for (int i = 0; i < work->n_threads; i++)
        work->task(work->context, share_start(work, i), share_start(work, i + 1));
    return NULL;
}

void fw_run_openmp(Work *work) {
    pthread_t leader;
    if (!may_be_forked) {
        has_team = 1;
        lead_region(work);
    } else if (!pthread_create(&leader, NULL, lead_region, work)) {  // a new thread gets a new team
        pthread_join(leader, NULL);
    } else {
        work->task(work->context, 0, work->n_units);
    }
}
