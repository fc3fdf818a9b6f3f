#include "compile.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "api.h"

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

static fg_status build(void *program, const char *flag, fg_context *context, fg_arena *arena,
                       char **image, size_t *bytes) {
  const int code = fg_nvrtc.compile(program, 1, &flag);
  FG_TRY(
      nvrtc_status(context, (code ? fg_nvrtc.log_size : fg_nvrtc.cubin_size)(program, bytes), ""));
  *image = fg_take(arena, *bytes + 1, 1);
  FG_TRY(fg_arena_status(arena));
  FG_TRY(nvrtc_status(context, (code ? fg_nvrtc.log : fg_nvrtc.cubin)(program, *image), ""));
  return nvrtc_status(context, code, *image);
}

fg_status fg_cuda_compile(const fg_cuda_options *options, fg_module_key key, fg_context *context,
                          fg_arena *arena, const void **image) {
  char flag[FLAG_SIZE];
  (void)snprintf(flag, sizeof flag, "-arch=sm_%d", key.architecture);
  const size_t size = strlen(key.definitions) + strlen(key.source) + sizeof "\n#include \"\"\n";
  char *source = fg_take(arena, size, 1);
  FG_TRY(fg_arena_status(arena));
  (void)snprintf(source, size, "%s\n#include \"%s\"\n", key.definitions, key.source);

  int version[2] = {0, 0};
  fg_nvrtc.version(&version[0], &version[1]);
  uint64_t identity = hash_text(hash_text(hash(HASH_START, version, sizeof version), flag), source);
  for (int i = 0; i < options->n_sources; i++) identity = hash_text(identity, options->texts[i]);

  char path[PATH_SIZE];
  const int length =
      snprintf(path, sizeof path, "%s/%016" PRIx64 ".cubin", options->cache, identity);
  const int cached = *options->cache && length < PATH_SIZE;
  *image = cached ? read_cached(path, arena) : NULL;
  if (*image) return FG_OK;

  void *program = NULL;
  char *built = NULL;
  size_t bytes = 0;
  FG_TRY(nvrtc_status(context,
                      fg_nvrtc.create(&program, source, "module.cu", options->n_sources,
                                      options->texts, options->names),
                      ""));
  const fg_status status = build(program, flag, context, arena, &built, &bytes);
  fg_nvrtc.destroy(&program);
  FG_TRY(status);
  compilations++;
  if (cached) write_cached(path, built, bytes);
  *image = built;
  return FG_OK;
}
