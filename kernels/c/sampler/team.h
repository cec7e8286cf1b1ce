// The threads that help one chain. Each chain has its own, so that several can be helped at once.
#pragma once

enum { MAX_TEAM = 64 };

typedef struct Team Team;
typedef void Share(void *context, int thread);

// Calls share(context, i) for each i below n_threads, which is at most MAX_TEAM. The same i goes to the same
// thread each time, unless that thread is late or cannot be started; the caller then does its share.
// *team is NULL at first.
void team_run(Team **team, Share *share, void *context, int n_threads);
void team_free(Team *team);
