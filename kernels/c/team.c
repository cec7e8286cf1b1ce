// Each helper has one lock-free slot, in which the caller offers a job and learns that it is done. Whoever
// first claims the offer does the job, so the caller never waits for a thread to wake.
#define _POSIX_C_SOURCE 200809L
#include "team.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

// Calls may come microseconds apart, so a thread spins for a while before it sleeps.
enum { SPINS_PER_YIELD = 4096, AWAKE_NANOSECONDS = 300000 };

typedef enum { IDLE, OFFERED, TAKEN, DISMISSED } Status;

typedef struct {
    Task *task;
    void *context;
    int n_parts, n_threads;
} Job;

typedef struct {
    _Alignas(64) atomic_int status;
    atomic_bool is_asleep;
    Job job;
    int number;
    pthread_t thread;
    pthread_mutex_t lock;  // only for sleeping
    pthread_cond_t wake;
} Helper;

struct Team {
    pid_t process;  // a forked child has none of the threads
    int size;       // with the caller, whose entry is unused
    Helper helper[MAX_TEAM];
};

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

// False if the status lasted through a spell of spinning.
static bool leaves_status(Helper *helper, int status) {
    for (int spins = 0; spins < SPINS_PER_YIELD; spins++) {
        if (atomic_load(&helper->status) != status)
            return true;
#if defined(__x86_64__)
        __builtin_ia32_pause();
#endif
    }
    sched_yield();  // the thread awaited may be queued behind this one
    return false;
}

static void await_offer(Helper *helper) {
    int64_t deadline = nanoseconds() + AWAKE_NANOSECONDS;
    while (!leaves_status(helper, IDLE)) {
        if (nanoseconds() < deadline)
            continue;
        pthread_mutex_lock(&helper->lock);
        atomic_store(&helper->is_asleep, true);
        if (atomic_load(&helper->status) == IDLE)
            pthread_cond_wait(&helper->wake, &helper->lock);
        atomic_store(&helper->is_asleep, false);
        pthread_mutex_unlock(&helper->lock);
        return;
    }
}

static bool claim(Helper *helper, Status then) {
    return atomic_compare_exchange_strong(&helper->status, &(int){OFFERED}, then);
}

static void do_share(Job job, int thread) {
    for (int part = thread; part < job.n_parts; part += job.n_threads)
        job.task(job.context, part);
}

static void *help(void *argument) {
    Helper *helper = argument;
    while (atomic_load(&helper->status) != DISMISSED) {
        await_offer(helper);
        if (!claim(helper, TAKEN))
            continue;
        do_share(helper->job, helper->number);
        atomic_store(&helper->status, IDLE);
    }
    return NULL;
}

static void tell(const Team *team, Helper *helper, Status status) {
    atomic_store(&helper->status, status);
    if (!atomic_load(&helper->is_asleep) || team->process != getpid())
        return;
    pthread_mutex_lock(&helper->lock);
    pthread_cond_signal(&helper->wake);
    pthread_mutex_unlock(&helper->lock);
}

static void enlarge(Team *team, int size) {
    sigset_t all, before;  // signals belong to the host program's threads
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (; team->size < size; team->size++) {
        Helper *helper = &team->helper[team->size];
        *helper = (Helper){
            .number = team->size, .lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};
        if (pthread_create(&helper->thread, NULL, help, helper))
            break;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

// How many threads there are for the work, with the caller.
static int gather(Team **team, int n_threads) {
    n_threads = n_threads < MAX_TEAM ? n_threads : MAX_TEAM;
    if (n_threads <= 1)
        return 1;
    if (!*team) {
        *team = aligned_alloc(_Alignof(Team), sizeof(Team));
        if (!*team)
            return 1;
        (*team)->process = getpid();
        (*team)->size = 1;
    }
    if ((*team)->size < n_threads && (*team)->process == getpid())
        enlarge(*team, n_threads);
    return (*team)->size < n_threads ? (*team)->size : n_threads;
}

void team_run(Team **team, Task *task, void *context, int n_parts, int n_threads) {
    int size = gather(team, n_threads < n_parts ? n_threads : n_parts);
    Job job = {task, context, n_parts, size};
    for (int i = 1; i < size; i++) {
        (*team)->helper[i].job = job;
        tell(*team, &(*team)->helper[i], OFFERED);
    }
    for (int i = 0; i < size; i++)
        if (i == 0 || claim(&(*team)->helper[i], IDLE))
            do_share(job, i);
    for (int i = 1; i < size; i++)
        while (!leaves_status(&(*team)->helper[i], TAKEN))
            continue;
}

void team_free(Team *team) {
    for (int i = 1; team && team->process == getpid() && i < team->size; i++) {
        tell(team, &team->helper[i], DISMISSED);
        pthread_join(team->helper[i].thread, NULL);
    }
    free(team);
}
