#include <cstdint>
#include <cstdlib>
#include <new>

#include "targets.h"

// NOLINTBEGIN: the names and signatures are libFuzzer's and the sanitizers'.

// A small model may rightly ask for gigabytes. Refusing them keeps runs quick, and tests running out of
// memory.
extern "C" __attribute__((visibility("default"))) const char* __asan_default_options() {
  return "allocator_may_return_null=1:max_allocation_size_mb=24:allow_addr2line=1:quarantine_size_mb=32";
}

// The sanitizer's own operator new aborts where this one throws.
void* operator new(std::size_t size) {
  if (void* memory = std::malloc(size)) return memory;
  throw std::bad_alloc();
}
void* operator new(std::size_t size, const std::nothrow_t&) noexcept { return std::malloc(size); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  blocq::fuzz::BLOCQ_FUZZ_TARGET(std::as_bytes(std::span(data, size)));
  return 0;
}

// NOLINTEND
