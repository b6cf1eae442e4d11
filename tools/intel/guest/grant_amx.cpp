// Preloaded in the guest, this stands in for Linux's support of AMX, which has to be off in Bochs.
#include <dlfcn.h>
#include <sched.h>
#include <sys/syscall.h>

#include <cstdio>
#include <cstdlib>

namespace {

constexpr long kGetSupported = 0x1021;
constexpr long kGetPermitted = 0x1022;
constexpr long kRequestPermission = 0x1023;
/// The bits of XCR0 for x87, SSE, AVX, AVX-512 and the tiles.
constexpr long kStatesWithTiles = 0x600e7;

/// Nothing saves the tiles when threads switch. Under SCHED_FIFO on the guest's one CPU, a thread runs until
/// it waits or yields, which none does in the middle of a kernel.
[[gnu::constructor]] void stop_preemption() {
  const sched_param priority{.sched_priority = 1};
  if (sched_setscheduler(0, SCHED_FIFO, &priority) == 0) return;
  std::perror("sched_setscheduler");
  std::abort();
}

}  // namespace

// On x86-64, a variadic function gets its integers just as this one does.
extern "C" long syscall(long number, long a, long b, long c, long d, long e, long f) {
  if (number == SYS_arch_prctl && a == kRequestPermission) return 0;
  if (number == SYS_arch_prctl && (a == kGetSupported || a == kGetPermitted)) {
    *reinterpret_cast<long*>(b) = kStatesWithTiles;
    return 0;
  }
  static const auto real = reinterpret_cast<long (*)(long, ...)>(dlsym(RTLD_NEXT, "syscall"));
  return real(number, a, b, c, d, e, f);
}
