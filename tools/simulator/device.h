/* CUDA C for g++. This goes before every kernel source. */
#pragma once

#include "device_maths.h"
#include "launch.h"

#define __global__
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __launch_bounds__(...)
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))
#define __align__(bytes) __attribute__((aligned(bytes)))
/* One system thread runs every block in turn. This gathers a module's shared memory in one
   segment, which the simulator spoils between blocks. */
#define __shared__ thread_local
#define NULL nullptr

using size_t = decltype(sizeof 0);
using ptrdiff_t = long;

namespace simulator {

static const Launch *launch;

template <class T> inline constexpr bool is_pointer = false;
template <class T> inline constexpr bool is_pointer<T *> = true;

template <size_t... index> struct Indices {};

template <auto kernel, class... Types, size_t... index>
constexpr Kernel describe(Indices<index...>, unsigned most_threads) {
  return {[](void **arguments) { kernel(*static_cast<Types *>(arguments[index])...); },
          (0ULL | ... | (is_pointer<Types> ? 1ULL << index : 0)), most_threads};
}

template <auto kernel, class... Types>
constexpr Kernel describe(void (*)(Types...), unsigned most_threads = 1024, int = 0, int = 0) {
  return describe<kernel, Types...>(Indices<__integer_pack(sizeof...(Types))...>{}, most_threads);
}

/* A lane that took no part gives all ones, which is NaN. */
template <class T> T shuffle(unsigned mask, T value, unsigned source) {
  static_assert(sizeof value <= 8, "Only scalars can be shuffled.");
  unsigned long long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  const Exchange *all = launch->exchange(mask, bits);
  bits = all->lanes >> source & 1 ? all->values[source] : ~0ULL;
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

template <class T> T replace(T *address, T value) {
  const T old = *address;
  *address = value;
  return old;
}

/* Names an integer type without taking part in deduction. Floating-point atomics are left out,
   since their sums do not repeat. */
template <class T> using Integer = decltype(T() % 1);

} // namespace simulator

/* Returns an address in the module's shared memory, which makes the system allocate it. */
extern "C" void *simulator_attach(const simulator::Launch *launch) {
  __shared__ char anchor;
  simulator::launch = launch;
  return &anchor;
}

#define threadIdx (simulator::launch->thread)
#define blockIdx (simulator::launch->block)
#define blockDim (simulator::launch->block_size)
#define gridDim (simulator::launch->grid_size)
constexpr int warpSize = simulator::WARP;

inline void __syncthreads(int line = __builtin_LINE()) { simulator::launch->barrier(line); }
inline void __syncwarp(unsigned mask = ~0U) { simulator::launch->exchange(mask, 0); }
inline void __threadfence() {}
inline void __threadfence_block() {}
inline void __trap() { __builtin_trap(); }

template <class T> T __shfl_sync(unsigned mask, T value, int source, int width = warpSize) {
  return simulator::shuffle(mask, value,
                            (simulator::launch->lane & -width) | (source & (width - 1)));
}

template <class T> T __shfl_up_sync(unsigned mask, T value, unsigned by, int width = warpSize) {
  const unsigned lane = simulator::launch->lane;
  return simulator::shuffle(mask, value, lane % width >= by ? lane - by : lane);
}

template <class T> T __shfl_down_sync(unsigned mask, T value, unsigned by, int width = warpSize) {
  const unsigned lane = simulator::launch->lane;
  return simulator::shuffle(mask, value, lane % width + by < width ? lane + by : lane);
}

template <class T> T __shfl_xor_sync(unsigned mask, T value, int flip, int width = warpSize) {
  const unsigned lane = simulator::launch->lane;
  return simulator::shuffle(mask, value,
                            (lane ^ flip) / width <= lane / width ? lane ^ flip : lane);
}

inline unsigned __ballot_sync(unsigned mask, int vote) {
  const simulator::Exchange *all = simulator::launch->exchange(mask, vote != 0);
  unsigned votes = 0;
  for (int lane = 0; lane < warpSize; lane++) votes |= (all->values[lane] != 0) << lane;
  return votes & all->lanes;
}

inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }

#define SIMULATOR_ATOMIC(name, result)                                                             \
  template <class T> T name(T *address, simulator::Integer<T> value) {                             \
    [[maybe_unused]] const T old = *address;                                                       \
    return simulator::replace<T>(address, result);                                                 \
  }
SIMULATOR_ATOMIC(atomicAdd, old + value)
SIMULATOR_ATOMIC(atomicSub, old - value)
SIMULATOR_ATOMIC(atomicMin, min(old, value))
SIMULATOR_ATOMIC(atomicMax, max(old, value))
SIMULATOR_ATOMIC(atomicAnd, (old & value))
SIMULATOR_ATOMIC(atomicOr, old | value)
SIMULATOR_ATOMIC(atomicXor, old ^ value)
SIMULATOR_ATOMIC(atomicExch, value)
SIMULATOR_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
SIMULATOR_ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1)

template <class T>
T atomicCAS(T *address, simulator::Integer<T> expected, simulator::Integer<T> value) {
  return simulator::replace(address, *address == expected ? value : *address);
}

template <class T> T __ldg(const T *address) { return *address; }
template <class T> T __ldcg(const T *address) { return *address; }
template <class T> T __ldcs(const T *address) { return *address; }

#define SIMULATOR_PAIR(T)                                                                          \
  struct alignas(2 * sizeof(T)) T##2 {                                                             \
    T x, y;                                                                                        \
  };                                                                                               \
  inline T##2 make_##T##2(T x, T y) { return {x, y}; }
#define SIMULATOR_QUAD(T)                                                                          \
  struct alignas(16) T##4 {                                                                        \
    T x, y, z, w;                                                                                  \
  };                                                                                               \
  inline T##4 make_##T##4(T x, T y, T z, T w) { return {x, y, z, w}; }
SIMULATOR_PAIR(int)
SIMULATOR_PAIR(float)
SIMULATOR_PAIR(double)
SIMULATOR_QUAD(int)
SIMULATOR_QUAD(float)
