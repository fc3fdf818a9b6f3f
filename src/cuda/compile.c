#include "compile.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "api.h"
#include "cpu/threads.h"

enum { FLAG_SIZE = 32, PATH_SIZE = 4096, LARGEST_IMAGE = 64 << 20 };

static const uint64_t HASH_START = 0xcbf29ce484222325ULL;
static int compilations;

int fg_cuda_compilations(void) { return compilations; }

/* FNV-1a. */
static uint64_t hash(uint64_t state, const void *data, size_t bytes) {
  for (size_t i = 0; i < bytes; i++)
    state = (state ^ ((const unsigned char *)data)[i]) * 0x100000001b3ULL;
  return state;
}

static uint64_t hash_text(uint64_t state, const char *text) {
  return hash(state, text, strlen(text) + 1);
}

/* A cached file starts with this, so that a damaged one is compiled again and never loaded. */
typedef struct {
  uint64_t bytes, checksum;
} file_header;

static const void *read_cached(const char *path, fg_arena *arena) {
  FILE *file = fopen(path, "rb");
  if (!file) return NULL;
  file_header header;
  const int plausible = fread(&header, sizeof header, 1, file) == 1 && header.bytes < LARGEST_IMAGE;
  char *image = plausible ? fg_take(arena, header.bytes, 1) : NULL;
  const int whole = image && fread(image, 1, header.bytes, file) == header.bytes &&
                    hash(HASH_START, image, header.bytes) == header.checksum;
  (void)fclose(file);
  return whole ? image : NULL;
}

/* Renaming makes the file appear whole to other processes. Failure only costs a compilation. */
static void write_cached(const char *path, const char *image, size_t bytes) {
  char temporary[PATH_SIZE + 8];
  (void)snprintf(temporary, sizeof temporary, "%s.XXXXXX", path);
  const int file = mkstemp(temporary);
  if (file < 0) return;
  const file_header header = {bytes, hash(HASH_START, image, bytes)};
  const int written = write(file, &header, sizeof header) == (ssize_t)sizeof header &&
                      write(file, image, bytes) == (ssize_t)bytes;
  if (close(file) != 0 || !written || rename(temporary, path) != 0) unlink(temporary);
}

static fg_status nvrtc_status(fg_context *context, int code, const char *log) {
  if (code == 0) return FG_OK;
  return fg_fail(context, FG_DEVICE, "NVRTC failed: %s.\n%s", fg_nvrtc.error_string(code), log);
}

typedef struct {
  char flag[FLAG_SIZE];
  char path[PATH_SIZE]; /* empty if it is not to be cached */
  const void *image;
  void *program; /* NULL if the image came from the cache */
  int code;
} job;

/* Finds the image in the cache, or else creates its program. */
static fg_status begin(job *own, const fg_cuda_options *options, fg_module_key key,
                       fg_context *context, fg_arena *arena) {
  (void)snprintf(own->flag, sizeof own->flag, "-arch=sm_%d", key.architecture);
  const size_t size = strlen(key.definitions) + strlen(key.source) + sizeof "\n#include \"\"\n";
  char *source = fg_take(arena, size, 1);
  FG_TRY(fg_arena_status(arena));
  (void)snprintf(source, size, "%s\n#include \"%s\"\n", key.definitions, key.source);

  int version[2] = {0, 0};
  fg_nvrtc.version(&version[0], &version[1]);
  uint64_t identity =
      hash_text(hash_text(hash(HASH_START, version, sizeof version), own->flag), source);
  for (int i = 0; i < options->n_sources; i++) identity = hash_text(identity, options->texts[i]);

  const int length =
      snprintf(own->path, PATH_SIZE, "%s/%016" PRIx64 ".cubin", options->cache, identity);
  if (!*options->cache || length >= PATH_SIZE) own->path[0] = '\0';
  own->image = own->path[0] ? read_cached(own->path, arena) : NULL;
  if (own->image) return FG_OK;
  return nvrtc_status(context,
                      fg_nvrtc.create(&own->program, source, "module.cu", options->n_sources,
                                      options->texts, options->names),
                      "");
}

static fg_status finish(job *own, fg_context *context, fg_arena *arena) {
  const int failed = own->code != 0;
  size_t bytes = 0;
  FG_TRY(nvrtc_status(
      context, (failed ? fg_nvrtc.log_size : fg_nvrtc.cubin_size)(own->program, &bytes), ""));
  char *result = fg_take(arena, bytes + 1, 1);
  FG_TRY(fg_arena_status(arena));
  FG_TRY(nvrtc_status(context, (failed ? fg_nvrtc.log : fg_nvrtc.cubin)(own->program, result), ""));
  FG_TRY(nvrtc_status(context, own->code, result));
  compilations++;
  if (own->path[0]) write_cached(own->path, result, bytes);
  own->image = result;
  return FG_OK;
}

static fg_status run_jobs(job *jobs, const fg_cuda_options *options, const fg_module_key *keys,
                          int count, fg_context *context, fg_arena *arena) {
  FG_TRY(begin(jobs, options, keys[0], context, arena));
  if (jobs->image) return FG_OK;
  for (int i = 1; jobs->path[0] && i < count; i++)
    FG_TRY(begin(jobs + i, options, keys[i], context, arena));
  FG_PARALLEL_FOR(fg_busy_threads(count, count), schedule(static, 1))
  for (int i = 0; i < count; i++) {
    const char *flag = jobs[i].flag;
    if (jobs[i].program) jobs[i].code = fg_nvrtc.compile(jobs[i].program, 1, &flag);
  }
  for (int i = 0; i < count; i++) {
    if (jobs[i].program) FG_TRY(finish(jobs + i, context, arena));
  }
  return FG_OK;
}

fg_status fg_cuda_compile(const fg_cuda_options *options, const fg_module_key *keys, int count,
                          fg_context *context, fg_arena *arena, const void **image) {
  job *jobs = fg_take(arena, count, sizeof *jobs);
  FG_TRY(fg_arena_status(arena));
  const fg_status status = run_jobs(jobs, options, keys, count, context, arena);
  for (int i = 0; i < count; i++) {
    if (jobs[i].program) fg_nvrtc.destroy(&jobs[i].program);
  }
  *image = jobs->image;
  return status;
}
