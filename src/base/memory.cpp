#include "base/memory.h"

#include <cstdlib>

#include "base/text.h"

namespace blocq {

std::shared_ptr<std::byte> allocate(std::size_t bytes) {
  void* memory = nullptr;
  // One spare line, so that even an empty tensor has an address of its own.
  if (posix_memalign(&memory, kCacheLine, bytes + kCacheLine) != 0) {
    fail("out of memory: could not allocate ", bytes, " bytes");
  }
  return {static_cast<std::byte*>(memory), [](std::byte* block) { std::free(block); }};
}

}  // namespace blocq
