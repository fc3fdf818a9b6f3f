/* One fg_tile_solver, named NAMED(solver). Included once for each REAL and each TILE_BYTES, the
   size of an entry; 0 means one lane. See tiles.h. */

#if TILE_BYTES == 0
#define VECTORS 1
typedef REAL NAMED(vector);
#elif TILE_BYTES < REGISTER_BYTES
#define VECTORS 1
typedef REAL NAMED(vector) __attribute__((vector_size(TILE_BYTES), may_alias));
#else
#define VECTORS (TILE_BYTES / REGISTER_BYTES)
typedef REAL NAMED(vector) __attribute__((vector_size(REGISTER_BYTES), may_alias));
#endif

#define VECTOR NAMED(vector)
#define LANES (TILE_BYTES == 0 ? 1 : TILE_BYTES / (int)sizeof(REAL))
/* How many of an entry's vectors can keep a whole panel's sums in registers. */
#define HELD (VECTORS > 1 && REGISTERS >= 32 ? 2 : 1)

typedef struct {
  int rows;
  const int *index;
  const REAL *u;
  size_t to_next; /* bytes to the same place in the next panel */
} NAMED(segment);

INLINE NAMED(segment) NAMED(segment_of)(const fg_sparse_qr *qr, int panel, int segment, int width) {
  const int first = qr->panels.start[panel] + segment * FG_SEGMENT;
  const REAL *u =
      (const REAL *)qr->panels.values + qr->first_value[panel] + fg_panel_products(width);
  return (NAMED(segment)){smaller(qr->panels.start[panel + 1] - first, FG_SEGMENT),
                          qr->panels.index + first, u + (size_t)segment * FG_SEGMENT * width,
                          sizeof(REAL) * (qr->first_value[panel + 1] - qr->first_value[panel])};
}

/* sums += U'y. Strips stay in the first cache while each group of vectors passes over them, and
   keep the sums short, which single precision needs. */
INLINE void NAMED(add_projection)(NAMED(segment) part, int width, const VECTOR *y, VECTOR *sums) {
  for (int first = 0; first < part.rows; first += STRIP) {
    const int end = smaller(first + STRIP, part.rows);
    for (int v = 0; v < VECTORS; v += HELD) {
      VECTOR sum[FG_PANEL_WIDTH][HELD];
      EACH(k, width) EACH(h, HELD) sum[k][h] = (VECTOR){0};
      for (int r = first; r < end; r++) {
        const VECTOR *entry = y + (size_t)part.index[r] * VECTORS + v;
        const REAL *u = part.u + r * width;
        if (width > 4) __builtin_prefetch((const char *)u + PREFETCH_BYTES);
        EACH(k, width) EACH(h, HELD) sum[k][h] += u[k] * entry[h];
      }
      EACH(k, width) EACH(h, HELD) sums[k * VECTORS + v + h] += sum[k][h];
    }
  }
}

/* Turns u_k'y into the same product after reflectors 0 to k - 1 have changed y. */
INLINE void NAMED(couple_sums)(const fg_sparse_qr *qr, int panel, int width, VECTOR *sums) {
  const REAL *products = (const REAL *)qr->panels.values + qr->first_value[panel];
  for (int k = 1; k < width; k++) {
    for (int j = 0; j < k; j++, products++) {
      EACH(v, VECTORS) sums[k * VECTORS + v] -= *products * sums[j * VECTORS + v];
    }
  }
}

/* y -= U sums. */
INLINE void NAMED(subtract)(NAMED(segment) part, int width, const VECTOR *sums, VECTOR *y) {
  for (int first = 0; first < part.rows; first += STRIP) {
    const int end = smaller(first + STRIP, part.rows);
    for (int v = 0; v < VECTORS; v += HELD) {
      VECTOR sum[FG_PANEL_WIDTH][HELD];
      EACH(k, width) EACH(h, HELD) sum[k][h] = sums[k * VECTORS + v + h];
      for (int r = first; r < end; r++) {
        VECTOR *entry = y + (size_t)part.index[r] * VECTORS + v;
        const REAL *u = part.u + r * width;
        VECTOR value[HELD];
        if (width > 4) __builtin_prefetch((const char *)u + part.to_next, 0, 2);
        EACH(h, HELD) value[h] = entry[h];
        EACH(k, width) EACH(h, HELD) value[h] -= u[k] * sum[k][h];
        EACH(h, HELD) entry[h] = value[h];
      }
    }
  }
}

INLINE void NAMED(project_width)(const fg_sparse_qr *qr, int panel, int segment, const VECTOR *y,
                                 VECTOR *sums, int width) {
  EACH(k, width) EACH(v, VECTORS) sums[k * VECTORS + v] = (VECTOR){0};
  NAMED(add_projection)(NAMED(segment_of)(qr, panel, segment, width), width, y, sums);
}

INLINE void NAMED(update_width)(const fg_sparse_qr *qr, int panel, int segment, const VECTOR *sums,
                                VECTOR *y, int width) {
  NAMED(subtract)(NAMED(segment_of)(qr, panel, segment, width), width, sums, y);
}

OUTLINE void NAMED(project)(const fg_sparse_qr *qr, int panel, int segment, const void *y,
                            fg_panel_sums *sums){
    WITH_WIDTH(qr->width[panel], NAMED(project_width), qr, panel, segment, y, (VECTOR *)sums)}

OUTLINE void NAMED(update)(const fg_sparse_qr *qr, int panel, int segment,
                           const fg_panel_sums *sums, void *y){
    WITH_WIDTH(qr->width[panel], NAMED(update_width), qr, panel, segment, (const VECTOR *)sums, y)}

INLINE void NAMED(add_sums)(int width, const fg_panel_sums *from, fg_panel_sums *to) {
  for (int i = 0; i < width * VECTORS; i++) ((VECTOR *)to)[i] += ((const VECTOR *)from)[i];
}

OUTLINE void NAMED(couple)(const fg_sparse_qr *qr, int panel, fg_panel_sums *sums, int segments) {
  for (int s = 1; s < segments; s++) NAMED(add_sums)(qr->width[panel], &sums[s], sums);
  NAMED(couple_sums)(qr, panel, qr->width[panel], (VECTOR *)sums);
}

static void NAMED(reflect)(const fg_sparse_qr *qr, int first, int end, void *y) {
  fg_panel_sums total;
  fg_panel_sums part;
  for (int panel = first; panel < end; panel++) {
    const int segments = fg_segments(qr, panel);
    NAMED(project)(qr, panel, 0, y, &total);
    for (int s = 1; s < segments; s++) {
      NAMED(project)(qr, panel, s, y, &part);
      NAMED(add_sums)(qr->width[panel], &part, &total);
    }
    if (qr->width[panel] > 1) NAMED(couple)(qr, panel, &total, 1);
    /* Backwards, to start with what is still in the cache. */
    for (int s = segments - 1; s >= 0; s--) NAMED(update)(qr, panel, s, &total, y);
  }
}

static void NAMED(substitute)(const fg_sparse_qr *qr, int first, int end, void *tile) {
  enum { CHAINS = VECTORS >= 4 ? 1 : 4 / VECTORS }; /* independent sums, to hide their latency */
  const REAL *values = qr->rows.values;
  const int *index = qr->rows.index;
  VECTOR *y = tile;
  for (int row = first; row < end; row++) {
    const int diagonal = qr->rows.start[row];
    const int last = qr->rows.start[row + 1];
    VECTOR sum[CHAINS][VECTORS];
    EACH(c, CHAINS) EACH(v, VECTORS) sum[c][v] = (VECTOR){0};
    int e = diagonal + 1;
    for (; e + CHAINS <= last; e += CHAINS) {
      EACH(c, CHAINS) EACH(v, VECTORS) {
        sum[c][v] += values[e + c] * y[(size_t)index[e + c] * VECTORS + v];
      }
    }
    for (; e < last; e++)
      EACH(v, VECTORS) sum[0][v] += values[e] * y[(size_t)index[e] * VECTORS + v];
    VECTOR *entry = y + (size_t)index[diagonal] * VECTORS;
    EACH(c, CHAINS - 1) EACH(v, VECTORS) sum[0][v] += sum[c + 1][v];
    EACH(v, VECTORS) entry[v] = (entry[v] - sum[0][v]) * values[diagonal];
  }
}

static int NAMED(load)(const fg_sparse_qr *qr, const double *b, int rows, int columns,
                       double *units, void *tile) {
  const double *from[LANES];
  double factor[LANES];
  for (int c = 0; c < columns; c++) {
    const double largest = largest_magnitude(b + (size_t)c * rows, rows);
    if (!isfinite(largest)) return 0;
    units[c] = fg_sparse_unit(largest);
  }
  /* Spare lanes repeat the last column. */
  for (int c = 0; c < LANES; c++) {
    from[c] = b + (size_t)smaller(c, columns - 1) * rows;
    factor[c] = 1 / units[smaller(c, columns - 1)];
  }
  REAL *y = tile;
  for (int i = 0; i < rows; i++) {
    REAL *entry = y + (size_t)qr->slot[i] * LANES;
    EACH(c, LANES) entry[c] = (REAL)(from[c][i] * factor[c]);
  }
  for (int i = rows; i < qr->m; i++)
    memset(y + (size_t)qr->slot[i] * LANES, 0, sizeof(REAL[LANES]));
  return 1;
}

static int NAMED(store)(const fg_sparse_qr *qr, const void *tile, int columns, const double *units,
                        double *x) {
  const REAL *y = tile;
  for (int first = 0; first < qr->n; first += STRIP) {
    const int end = smaller(first + STRIP, qr->n);
    for (int c = 0; c < columns; c++) {
      double *to = x + (size_t)c * qr->n;
      for (int j = first; j < end; j++)
        to[j] = y[(size_t)qr->position[j] * LANES + c] * units[c] / qr->norm[j];
    }
  }
  for (int c = 0; c < columns; c++) {
    if (!isfinite(largest_magnitude(x + (size_t)c * qr->n, qr->n))) return 0;
  }
  return 1;
}

static const fg_tile_solver NAMED(solver) = {
    LANES,         NAMED(load),   NAMED(reflect),    NAMED(project),
    NAMED(couple), NAMED(update), NAMED(substitute), NAMED(store)};

#undef VECTORS
#undef VECTOR
#undef LANES
#undef HELD
#undef TILE_BYTES
