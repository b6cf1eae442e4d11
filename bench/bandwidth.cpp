// Measures how fast some threads can read memory that no cache holds. Takes their number and the number of
// bytes, and prints bytes a second.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <string>

#include "base/memory.h"
#include "base/parallel.h"
#include "base/text.h"

namespace blocq {
namespace {

/// Several streams at once keep more requests under way than one.
constexpr std::int64_t kStreams = 4;
constexpr std::int64_t kPrefetchBytes = 1024;

/// One load brings in a whole line.
void read_lines(const volatile std::uint8_t* bytes, std::int64_t count) {
  const std::int64_t length = count / kStreams;
  for (std::int64_t offset = 0; offset < length; offset += kCacheLine) {
    for (std::int64_t stream = 0; stream < kStreams; ++stream) {
      __builtin_prefetch(const_cast<const std::uint8_t*>(bytes) + stream * length + offset + kPrefetchBytes);
      [[maybe_unused]] const std::uint8_t byte = bytes[stream * length + offset];
    }
  }
}

/// The best of many passes, since other work on the machine only ever slows one down.
double measure(int threads, std::int64_t bytes) {
  using Clock = std::chrono::steady_clock;
  const ThreadScope scope(threads);
  const std::shared_ptr<std::byte> memory = allocate(bytes);
  std::memset(memory.get(), 1, bytes);
  std::chrono::duration<double> best = std::chrono::hours(1);
  for (const auto end = Clock::now() + std::chrono::seconds(1); Clock::now() < end;) {
    const auto start = Clock::now();
    parallel_parts(threads, [&](int part) {
      const Range share = share_of(bytes, part, threads);
      read_lines(reinterpret_cast<const std::uint8_t*>(memory.get()) + share.begin, share.size());
    });
    best = std::min<std::chrono::duration<double>>(best, Clock::now() - start);
  }
  return static_cast<double>(bytes) / best.count();
}

}  // namespace
}  // namespace blocq

int main(int argc, char** argv) try {
  if (argc != 3 || std::stoi(argv[1]) < 1 || std::stoll(argv[2]) < 1)
    blocq::fail("usage: bandwidth THREADS BYTES");
  std::printf("%.0f\n", blocq::measure(std::stoi(argv[1]), std::stoll(argv[2])));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
