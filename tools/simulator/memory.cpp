/* Device memory. Addresses are never reused, and each allocation lies between unmapped pages. */
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>

#include "simulator.h"

namespace simulator {
namespace {

constexpr size_t PAGE = 4096, ALIGNMENT = 256, GAP = size_t{1} << 20, SPACE = size_t{1} << 42;
constexpr int UNUSED = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
constexpr char SPOILED = -1; /* NaN as a double or a float */

size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

/* The data end as near the end of the pages as their alignment allows. */
struct Allocation {
  char *pages;
  size_t page_bytes, bytes;
};

struct Memory {
  char *base = static_cast<char *>(mmap(nullptr, SPACE, PROT_NONE, UNUSED, -1, 0));
  size_t next = GAP, used = 0;
  std::map<const char *, Allocation> live;
};

/* Never destroyed, since exit handlers may still free device memory. */
Memory &memory() {
  static Memory &only = *new Memory;
  return only;
}

void protect(int access) {
  for (const auto &[start, held] : memory().live) mprotect(held.pages, held.page_bytes, access);
}

bool untouched(const char *from, const char *to) {
  return std::all_of(from, to, [](char byte) { return byte == SPOILED; });
}

} // namespace

size_t total_memory() {
  const char *megabytes = getenv("FASTGAM_SIMULATOR_MB");
  return (megabytes ? strtoull(megabytes, nullptr, 10) : 4096) << 20;
}

size_t used_memory() { return memory().used; }

void *allocate(size_t bytes) {
  Memory &all = memory();
  require(all.base != MAP_FAILED, "the simulator could not reserve its address space");
  if (bytes > total_memory() - all.used || all.next + bytes + 2 * GAP > SPACE) return nullptr;
  const Allocation held = {all.base + all.next, round_up(bytes, PAGE), bytes};
  if (mprotect(held.pages, held.page_bytes, PROT_READ | PROT_WRITE) != 0) return nullptr;
  madvise(held.pages, held.page_bytes, MADV_HUGEPAGE); /* they are quicker to protect */
  memset(held.pages, SPOILED, held.page_bytes);
  mprotect(held.pages, held.page_bytes, PROT_NONE);
  char *start = held.pages + held.page_bytes - round_up(bytes, ALIGNMENT);
  all.live[start] = held;
  all.next += held.page_bytes + GAP;
  all.used += bytes;
  return start;
}

void release(void *address) {
  const auto found = memory().live.find(static_cast<char *>(address));
  require(found != memory().live.end(), "the address is not that of a live allocation");
  const Allocation held = found->second;
  require(mmap(held.pages, held.page_bytes, PROT_NONE, UNUSED | MAP_FIXED, -1, 0) != MAP_FAILED,
          "the simulator could not return the pages");
  memory().used -= held.bytes;
  memory().live.erase(found);
}

bool is_device(const void *address) {
  return address >= memory().base && address < memory().base + SPACE;
}

std::string locate(const void *address) {
  const char *byte = static_cast<const char *>(address);
  if (!is_device(address)) return address ? "an address outside the device" : "a null address";
  for (const auto &[start, held] : memory().live) {
    if (byte < start - GAP / 2 || byte > start + held.bytes + GAP / 2) continue;
    return "byte " + std::to_string(byte - start) + " of an allocation of " +
           std::to_string(held.bytes);
  }
  return "device memory that is freed or was never allocated";
}

void require_host(const void *address, const char *what) {
  require(address && !is_device(address), std::string(what) + " must be in host memory");
}

void require_device(const void *address, size_t bytes, const char *what) {
  if (bytes == 0) return;
  const char *byte = static_cast<const char *>(address);
  auto found = memory().live.upper_bound(byte);
  if (found != memory().live.begin()) {
    const auto &[start, held] = *--found;
    if (bytes <= held.bytes && static_cast<size_t>(byte - start) <= held.bytes - bytes) return;
  }
  throw Fault{std::string(what) + " needs " + std::to_string(bytes) +
              " bytes of device memory at " + locate(address)};
}

void report_leaks() {
  if (memory().live.empty()) return;
  report(std::to_string(memory().live.size()) + " device allocations of " +
         std::to_string(memory().used) + " bytes in all were never freed");
}

DeviceAccess::DeviceAccess() { protect(PROT_READ | PROT_WRITE); }
DeviceAccess::~DeviceAccess() { protect(PROT_NONE); }

void DeviceAccess::check_margins() const {
  for (const auto &[start, held] : memory().live) {
    if (untouched(std::max<const char *>(held.pages, start - ALIGNMENT), start) &&
        untouched(start + held.bytes, held.pages + held.page_bytes)) {
      continue;
    }
    throw Fault{"a write fell just outside an allocation of " + std::to_string(held.bytes)};
  }
}

} // namespace simulator
