#include "base/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "base/memory_budget.h"
#include "base/text.h"

namespace blocq {

std::shared_ptr<std::byte> allocate(std::size_t bytes) {
  // Huge pages save TLB misses when large weights are streamed. Those are costly in a virtual machine.
  constexpr std::size_t kHugePage = 2 << 20;
  const bool huge = bytes >= kHugePage;
  MemoryCharge charge;
  charge.add(bytes);
  void* memory = nullptr;
  // One spare line, so that even an empty tensor has an address of its own.
  if (posix_memalign(&memory, huge ? kHugePage : kCacheLine, bytes + kCacheLine) != 0) {
    fail("out of memory: could not allocate ", bytes, " bytes");
  }
#ifdef MADV_HUGEPAGE
  if (huge) madvise(memory, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
  return {static_cast<std::byte*>(memory),
          [charge = std::move(charge)](std::byte* block) { std::free(block); }};
}

std::shared_ptr<const void> own_pages(std::span<const std::byte> part, std::shared_ptr<const void> whole) {
  return {part.data(), [part, whole = std::move(whole)](const void* /*start*/) {
            static const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
            void* first = const_cast<std::byte*>(part.data());
            std::size_t size = part.size();
            if (std::align(page, page, first, size)) madvise(first, size / page * page, MADV_DONTNEED);
          }};
}

}  // namespace blocq
