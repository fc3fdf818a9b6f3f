#ifndef _GNU_SOURCE
#define _GNU_SOURCE /* NOLINT: for RTLD_DEFAULT */
#endif
#include "threads.h"

#include <dlfcn.h>
#include <string.h>
#include <unistd.h>
#ifdef _OPENMP
#include <omp.h>
#endif

static pid_t loading_process;

void fg_threads_init(void) { loading_process = getpid(); }

int fg_in_forked_child(void) { return getpid() != loading_process; }

#ifdef _OPENMP
int fg_default_threads(void) { return omp_get_max_threads(); }
int fg_thread_index(void) { return omp_get_thread_num(); }
static int in_team(void) { return omp_in_parallel(); }
static int thread_limit(void) { return fg_in_forked_child() ? 1 : omp_get_thread_limit(); }
#else
int fg_default_threads(void) { return 1; }
int fg_thread_index(void) { return 0; }
static int in_team(void) { return 0; }
static int thread_limit(void) { return 1; }
#endif

int fg_busy_threads(int wanted, int64_t tasks) {
  const int limit = thread_limit();
  if (wanted > limit) wanted = limit;
  if (wanted > tasks) wanted = (int)tasks;
  return wanted > 1 ? wanted : 1;
}

/* GNU OpenMP ends the threads that a smaller team leaves out, and starting them again for the next
   region costs far more than letting them wait. */
int fg_threads_for(int wanted, int64_t tasks) {
  return tasks > 1 ? fg_busy_threads(wanted, wanted) : 1;
}

typedef int blas_query(void);

static blas_query *find_query(const char *name) {
  blas_query *query = NULL;
  *(void **)&query = dlsym(RTLD_DEFAULT, name);
  return query;
}

static int algebra_threads = 1;

int fg_algebra_threads(int64_t tasks) {
  return in_team() ? 1 : fg_threads_for(algebra_threads, tasks);
}

/* An OpenBLAS built without threads may have no locks, and any has buffers for only so many. */
int fg_set_algebra_threads(int threads) {
  blas_query *is_threaded = find_query("openblas_get_parallel");
  const int most = is_threaded && !is_threaded() ? 1 : 128;
  const int before = algebra_threads;
  algebra_threads = threads < most ? threads : most;
  return before;
}

int fg_set_blas_threads(int threads) {
  blas_query *get = find_query("openblas_get_num_threads");
  void (*set)(int) = NULL;
  *(void **)&set = dlsym(RTLD_DEFAULT, "openblas_set_num_threads");
  if (!get || !set) return 0;
  const int before = get();
  if (threads != before) set(threads);
  return before;
}

void fg_parallel_copy(void *to, const void *from, size_t bytes, int threads) {
  const size_t piece = 256 << 10;
  const size_t pieces = (bytes + piece - 1) / piece;
  FG_PARALLEL_FOR(fg_threads_for(threads, (int64_t)pieces), schedule(static))
  for (size_t i = 0; i < pieces; i++) {
    const size_t start = i * piece;
    memcpy((char *)to + start, (const char *)from + start, i + 1 < pieces ? piece : bytes - start);
  }
}
