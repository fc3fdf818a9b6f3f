/* For rows that come in shards: columns held in scratch files, samples that are the same however
   the rows are divided, and a setting of a cluster's sockets. */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <unistd.h>

#include "basis/sketch.h"
#include "ffi.h"

#include <R_ext/Altrep.h>

/* A spilled vector is a read-only mapping of a file that has no name, so that nothing is left on
   disk however the process ends. Its first datum points to the mapping, and protects its size. */
static R_altrep_class_t spilled_doubles, spilled_integers, spilled_logicals;

static size_t mapped_bytes(SEXP pointer) {
  return (size_t)REAL(R_ExternalPtrProtected(pointer))[0];
}

static size_t element_bytes(SEXP x) { return TYPEOF(x) == REALSXP ? sizeof(double) : sizeof(int); }

static void unmap(SEXP pointer) {
  if (R_ExternalPtrAddr(pointer)) munmap(R_ExternalPtrAddr(pointer), mapped_bytes(pointer));
  R_ClearExternalPtr(pointer);
}

static R_xlen_t spilled_length(SEXP x) {
  return (R_xlen_t)(mapped_bytes(R_altrep_data1(x)) / element_bytes(x));
}

static const void *spilled_values(SEXP x) { return R_ExternalPtrAddr(R_altrep_data1(x)); }

/* Readers ask for writeable memory too. R itself copies a vector that is marked as not mutable. */
static void *spilled_memory(SEXP x, Rboolean writeable) {
  (void)writeable;
  return R_ExternalPtrAddr(R_altrep_data1(x));
}

static int is_spilled(SEXP x) {
  return R_altrep_inherits(x, spilled_doubles) || R_altrep_inherits(x, spilled_integers) ||
         R_altrep_inherits(x, spilled_logicals);
}

void ffi_shards_init(DllInfo *dll) {
  spilled_doubles = R_make_altreal_class("spilled_doubles", "fastgam", dll);
  spilled_integers = R_make_altinteger_class("spilled_integers", "fastgam", dll);
  spilled_logicals = R_make_altlogical_class("spilled_logicals", "fastgam", dll);
  const R_altrep_class_t classes[] = {spilled_doubles, spilled_integers, spilled_logicals};
  for (int i = 0; i < 3; i++) {
    R_set_altrep_Length_method(classes[i], spilled_length);
    R_set_altvec_Dataptr_method(classes[i], spilled_memory);
    R_set_altvec_Dataptr_or_null_method(classes[i], spilled_values);
  }
}

/* NULL on failure, with errno set. `path` is a template for mkstemp(). */
static void *write_and_map(char *path, const char *values, size_t bytes) {
  const int file = mkstemp(path);
  if (file < 0) return NULL;
  unlink(path);
  size_t done = 0;
  while (done < bytes) {
    const ssize_t written = write(file, values + done, bytes - done);
    if (written < 0 && errno != EINTR) break;
    if (written > 0) done += (size_t)written;
  }
  void *mapping = done == bytes ? mmap(NULL, bytes, PROT_READ, MAP_SHARED, file, 0) : MAP_FAILED;
  const int cause = errno;
  close(file);
  errno = cause;
  return mapping == MAP_FAILED ? NULL : mapping;
}

/* A vector like `x` that takes no memory until it is read, or the system's reason why not. */
static SEXP ffi_spill(SEXP x, SEXP template) {
  const int type = TYPEOF(x);
  ffi_require(type == REALSXP || type == INTSXP || type == LGLSXP, "Only numbers can be spilled.");
  if (XLENGTH(x) == 0 || is_spilled(x)) return x;
  const size_t bytes = XLENGTH(x) * element_bytes(x);
  const size_t path_bytes = strlen(ffi_string(template)) + 1;
  char *path = memcpy(R_alloc(path_bytes, 1), ffi_string(template), path_bytes);
  SEXP size = PROTECT(Rf_ScalarReal((double)bytes));
  SEXP pointer = PROTECT(R_MakeExternalPtr(NULL, R_NilValue, size));
  R_RegisterCFinalizerEx(pointer, unmap, FALSE);
  R_SetExternalPtrAddr(pointer, write_and_map(path, DATAPTR_RO(x), bytes));
  if (!R_ExternalPtrAddr(pointer)) {
    UNPROTECT(2);
    return Rf_mkString(strerror(errno));
  }
  const R_altrep_class_t whole = type == INTSXP ? spilled_integers : spilled_logicals;
  SEXP result =
      PROTECT(R_new_altrep(type == REALSXP ? spilled_doubles : whole, pointer, R_NilValue));
  SHALLOW_DUPLICATE_ATTRIB(result, x);
  MARK_NOT_MUTABLE(result);
  UNPROTECT(3);
  return result;
}

/* Gives back the memory of the spilled vectors in a list. They can still be read. */
static SEXP ffi_evict(SEXP columns) {
  ffi_require(TYPEOF(columns) == VECSXP, "Expected a list of columns.");
  for (R_xlen_t j = 0; j < XLENGTH(columns); j++) {
    if (!is_spilled(VECTOR_ELT(columns, j))) continue;
    SEXP pointer = R_altrep_data1(VECTOR_ELT(columns, j));
    (void)madvise(R_ExternalPtrAddr(pointer), mapped_bytes(pointer), MADV_DONTNEED);
  }
  return R_NilValue;
}

static SEXP ffi_sketch(SEXP columns, SEXP size) {
  const int dimension = Rf_length(columns);
  const int64_t most = (int64_t)Rf_asReal(size);
  ffi_require(TYPEOF(columns) == VECSXP && dimension > 0 && most > 0, "A sketch is malformed.");
  const R_xlen_t n = Rf_xlength(VECTOR_ELT(columns, 0));
  const double **x = (const double **)R_alloc(dimension, sizeof *x);
  for (int j = 0; j < dimension; j++) x[j] = ffi_doubles(VECTOR_ELT(columns, j), n);
  int64_t *rows = (int64_t *)R_alloc(most, sizeof(int64_t));
  int64_t count = 0;

  ffi_call call;
  ffi_begin(&call, R_NilValue);
  ffi_end(&call, fg_sketch(x, dimension, n, most, &call.arena, rows, &count));
  SEXP result = Rf_allocVector(REALSXP, count);
  for (int64_t i = 0; i < count; i++) REAL(result)[i] = (double)rows[i] + 1;
  return result;
}

/* The place in a subsample of its first row at or after `row`. */
static int64_t place_of(int64_t row, int64_t stride, int64_t size) {
  int64_t place = row / (8 * stride) * 8;
  while (place < size && fg_sample_row(place, stride) < row) place++;
  return place < size ? place : size;
}

/* The share of a subsample of `total` rows that falls in the `count` after the `first`: how many of
   it come `before` those, and the numbers of its `rows` among them. */
static SEXP ffi_sample_share(SEXP total, SEXP every, SEXP first, SEXP count) {
  const int64_t stride = (int64_t)Rf_asReal(every);
  const int64_t start = (int64_t)Rf_asReal(first);
  ffi_require(stride >= 1 && start >= 0 && Rf_asReal(count) >= 0, "A subsample is malformed.");
  const int64_t size = fg_sample_size((int64_t)Rf_asReal(total), stride);
  const int64_t from = place_of(start, stride, size);
  const int64_t to = place_of(start + (int64_t)Rf_asReal(count), stride, size);
  const char *names[] = {"before", "rows", ""};
  SEXP result = PROTECT(Rf_mkNamed(VECSXP, names));
  SET_VECTOR_ELT(result, 0, Rf_ScalarReal((double)from));
  double *rows = ffi_new_doubles(result, 1, to - from, -1);
  for (int64_t i = from; i < to; i++)
    rows[i - from] = (double)(fg_sample_row(i, stride) - start + 1);
  UNPROTECT(1);
  return result;
}

/* Sets TCP_NODELAY on this process's connections whose own port, or whose peer's, is `port`, and
   says whether that changed any. R offers the setting only as a connection is opened. */
static SEXP ffi_no_delay(SEXP port, SEXP of_peer, SEXP wanted) {
  const int value = Rf_asLogical(wanted);
  int changed = 0;
  for (int file = 0; file < FD_SETSIZE; file++) {
    struct sockaddr_in address = {0};
    socklen_t size = sizeof address;
    const int failed = Rf_asLogical(of_peer)
                           ? getpeername(file, (struct sockaddr *)&address, &size)
                           : getsockname(file, (struct sockaddr *)&address, &size);
    if (failed || address.sin_family != AF_INET || ntohs(address.sin_port) != Rf_asInteger(port))
      continue;
    int before = 0;
    size = sizeof before;
    if (getsockopt(file, IPPROTO_TCP, TCP_NODELAY, &before, &size) == 0 && (before != 0) != value)
      changed |= setsockopt(file, IPPROTO_TCP, TCP_NODELAY, &value, sizeof value) == 0;
  }
  return Rf_ScalarLogical(changed);
}

const R_CallMethodDef ffi_shards_entries[] = {
    FFI_ENTRY(ffi_no_delay, 3), FFI_ENTRY(ffi_spill, 2),        FFI_ENTRY(ffi_evict, 1),
    FFI_ENTRY(ffi_sketch, 2),   FFI_ENTRY(ffi_sample_share, 4), {0}};
