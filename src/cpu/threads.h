/* The thread policy. Every parallel region takes its count from fg_threads_for(). */
#ifndef FG_THREADS_H
#define FG_THREADS_H

#include <stddef.h>
#include <stdint.h>

/* Records the process, when the package loads. */
void fg_threads_init(void);

/* A forked child inherits neither OpenMP's threads nor a usable CUDA context. */
int fg_in_forked_child(void);

/* What OpenMP would use if left to itself; 1 without OpenMP. */
int fg_default_threads(void);

/* How many of `wanted` threads could be kept busy by `tasks` worthwhile pieces of work. */
int fg_busy_threads(int wanted, int64_t tasks);
/* The team for that work: one thread, or all of them. */
int fg_threads_for(int wanted, int64_t tasks);

int fg_thread_index(void);

/* How many threads may call the BLAS at once, on `tasks` pieces of work. */
int fg_algebra_threads(int64_t tasks);
/* Returns the old number. */
int fg_set_algebra_threads(int threads);

/* Sets the thread count of the BLAS, if it is OpenBLAS, and returns the old one, or else 0. */
int fg_set_blas_threads(int threads);

void fg_parallel_copy(void *to, const void *from, size_t bytes, int threads);

#ifdef _OPENMP
#define FG_PRAGMA(text) _Pragma(#text)
#define FG_OMP(clauses) FG_PRAGMA(omp clauses)
#define FG_PARALLEL_FOR(threads, clauses) FG_PRAGMA(omp parallel for num_threads(threads) clauses)
#else
#define FG_OMP(clauses)
#define FG_PARALLEL_FOR(threads, clauses) (void)(threads);
#endif

#endif
