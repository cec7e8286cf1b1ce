// Threads that help a caller. Each chain has its own team, and all predictors share one.
#pragma once

enum { MAX_TEAM = 256 };

typedef struct Team Team;
typedef void Task(void *context, int part);

// Calls task(context, i) for each i below n_parts, which are dealt in turn to at most n_threads threads. The
// same i goes to the same thread each time, unless that thread is late or cannot be started; the caller then
// does its share. *team is NULL at first.
void team_run(Team **team, Task *task, void *context, int n_parts, int n_threads);
void team_free(Team *team);
