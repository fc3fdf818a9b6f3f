/* How the engine reports: it returns a status, and never prints, exits or jumps. */
#ifndef FG_STATUS_H
#define FG_STATUS_H

typedef enum {
  FG_OK,
  FG_INTERRUPTED,
  FG_NO_MEMORY,
  FG_NUMERICAL,
  FG_DEVICE,
  FG_INTERNAL
} fg_status;

/* What one call into the engine shares with its caller. */
typedef struct {
  char message[4096]; /* why the last status was not FG_OK */
  /* Gives the caller a chance to interrupt and to show progress. Main thread only. */
  fg_status (*poll)(void *caller);
  void *caller;
} fg_context;

fg_status fg_fail(fg_context *context, fg_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

static inline fg_status fg_poll(const fg_context *context) {
  return context->poll(context->caller);
}

#define FG_TRY(call)                                                                               \
  do {                                                                                             \
    const fg_status tried = (call);                                                                \
    if (tried != FG_OK) return tried;                                                              \
  } while (0)

#endif
