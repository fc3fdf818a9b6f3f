/* Runs a grid, one block at a time. Each thread is a fibre, which runs until it ends or must wait.
   A warp runs as far ahead of the others as it can, and the order of blocks and of threads keeps
   reversing, so that a missing barrier changes the answer. */
#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "simulator.h"

/* Saves the stack pointer in `from` and resumes `to`. swapcontext() makes a system call each time,
   which would be most of the cost of a reduction. */
extern "C" void simulator_switch(void **from, void *to);
asm(R"(
  .pushsection .text
  .type simulator_switch, @function
simulator_switch:
  .irp register, rbp, rbx, r12, r13, r14, r15
  push %\register
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp register, r15, r14, r13, r12, rbx, rbp
  pop %\register
  .endr
  ret
  .popsection
)");

namespace simulator {
namespace {

constexpr size_t MOST_THREADS = 1024, STACK_BYTES = 580 << 10, GUARD_BYTES = 64 << 10;

enum class State { ready, at_barrier, at_exchange, ended };

struct Thread {
  void *stack_pointer;
  Triple index;
  unsigned lane;
  State state;
  int line;      /* of its barrier */
  unsigned mask; /* of its exchange */
  unsigned long long value;
};

Thread threads[MOST_THREADS];
Exchange exchanged;
Launch launch;
const Function *function;
void **arguments;
bool backwards;

/* The threads that can run, which hand over to one another and at last to the scheduler. */
Thread *queue[WARP + 1];
Thread **current;
void *scheduler;

void resume(void **from) {
  if (!*current) return simulator_switch(from, scheduler);
  launch.thread = (*current)->index;
  launch.lane = (*current)->lane;
  simulator_switch(from, (*current)->stack_pointer);
}

void pause(State state) {
  Thread *self = *current++;
  self->state = state;
  resume(&self->stack_pointer);
}

void barrier(int line) {
  (*current)->line = line;
  pause(State::at_barrier);
}

const Exchange *exchange(unsigned mask, unsigned long long value) {
  (*current)->mask = mask;
  (*current)->value = value;
  pause(State::at_exchange);
  return &exchanged;
}

void thread_main() {
  for (;;) {
    function->kernel->run(arguments);
    pause(State::ended);
  }
}

/* A stack that simulator_switch() will "return" from into thread_main(). */
void *fresh_stack(size_t thread) {
  static char *stacks[MOST_THREADS];
  if (!stacks[thread]) {
    void *pages = mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(pages != MAP_FAILED, "the simulator has no memory for a stack");
    mprotect(pages, GUARD_BYTES, PROT_NONE);
    stacks[thread] = static_cast<char *>(pages);
  }
  /* Staggered, or every stack's top would fall in the same cache sets. */
  void **top = reinterpret_cast<void **>(stacks[thread] + STACK_BYTES - thread % 21 * 192);
  top[-1] = nullptr;
  top[-2] = reinterpret_cast<void *>(thread_main);
  return top - 8;
}

void run_lanes(Thread *warp, unsigned lanes) {
  current = queue;
  for (; lanes; lanes &= lanes - 1) *current++ = warp + __builtin_ctz(lanes);
  *current = nullptr;
  if (backwards) std::reverse(queue, current);
  current = queue;
  resume(&scheduler);
}

/* Completes an exchange that all its lanes have reached, and returns them; or 0 if none waits. */
unsigned complete_exchange(const Thread *warp, int size) {
  unsigned waiting = 0;
  unsigned alive = 0;
  for (int lane = 0; lane < size; lane++) {
    waiting |= unsigned{warp[lane].state == State::at_exchange} << lane;
    alive |= unsigned{warp[lane].state != State::ended} << lane;
  }
  for (unsigned rest = waiting; rest; rest &= rest - 1) {
    const unsigned mask = warp[__builtin_ctz(rest)].mask;
    exchanged.lanes = 0;
    for (int lane = 0; lane < size; lane++) {
      if (!(waiting >> lane & 1) || warp[lane].mask != mask) continue;
      exchanged.lanes |= 1U << lane;
      exchanged.values[lane] = warp[lane].value;
    }
    if (exchanged.lanes == (mask & alive)) return exchanged.lanes;
  }
  if (waiting) throw Fault{"the lanes that reach a shuffle, vote or __syncwarp() are not its mask"};
  return 0;
}

void run_block(int size) {
  const int warps = (size + WARP - 1) / WARP;
  memset(function->shared, -1, function->shared_bytes);
  do {
    for (int w = 0; w < warps; w++) {
      const int first = WARP * (backwards ? warps - 1 - w : w);
      const int count = std::min<int>(WARP, size - first);
      for (unsigned lanes = ~0U >> (WARP - count); lanes;
           lanes = complete_exchange(threads + first, count)) {
        run_lanes(threads + first, lanes);
      }
    }
    for (int t = 1; t < size; t++) {
      const bool waits = threads[t].state == State::at_barrier;
      if (threads[t].state == threads[0].state && (!waits || threads[t].line == threads[0].line))
        continue;
      throw Fault{"only some threads of a block reach the __syncthreads() on line " +
                  std::to_string(threads[waits ? t : 0].line)};
    }
  } while (threads[0].state == State::at_barrier);
}

Triple position(size_t index, Triple size) {
  return {unsigned(index % size.x), unsigned(index / size.x % size.y),
          unsigned(index / size.x / size.y)};
}

std::string text_of(Triple at) {
  return "(" + std::to_string(at.x) + ", " + std::to_string(at.y) + ", " + std::to_string(at.z) +
         ")";
}

} // namespace

const Launch *launch_state() { return &launch; }

std::string running_thread() {
  if (!function) return "";
  return function->name + ", block " + text_of(launch.block) + ", thread " + text_of(launch.thread);
}

void run_grid(const Function &kernel, Triple grid, Triple block, void **values) {
  static unsigned launches;
  const int size = static_cast<int>(block.x * block.y * block.z);
  const size_t blocks = size_t{grid.x} * grid.y * grid.z;
  for (int t = 0; t < size; t++)
    threads[t] = {fresh_stack(t), position(t, block), unsigned(t % WARP), State::ready, 0, 0, 0};
  launch = {{}, {}, block, grid, 0, barrier, exchange};
  arguments = values;
  function = &kernel;
  const struct Finish {
    ~Finish() { function = nullptr; }
  } finish;
  /* The parity of its bits has no period, so no kernel in a loop sees only one order. */
  const bool flipped = __builtin_parity(launches++);
  for (size_t b = 0; b < blocks; b++) {
    launch.block = position(flipped ? blocks - 1 - b : b, grid);
    backwards = flipped != (b % 2 == 1);
    run_block(size);
  }
}

} // namespace simulator
