// Measures how many multiply-accumulates a second one core can do at best, with loops of instructions that
// touch no memory and do not wait for each other. Takes the name of an instruction set, and prints JSON.
#include <algorithm>
#include <chrono>
#include <cstdio>

#include "base/text.h"
#include "blocq/options.h"
#include "cpu/features.h"

namespace blocq {
namespace {

constexpr int kRounds = 200'000;
/// Enough to hide the latency of two units, and few enough for 16 registers.
constexpr int kInstructionsInRound = 14;

struct Loop {
  const char* instruction;
  int macs_in_instruction;
  void (*run)();
};

#ifdef __x86_64__
// Each instruction multiplies registers 14 and 15 into a register of its own. All start as zero, since
// leftover bits could be denormal floats, which are slow.
#define BLOCQ_LOOP(instruction, reg)                                                                         \
  [] {                                                                                                       \
    int rounds = kRounds;                                                                                    \
    asm volatile("vzeroall\n1:\n.irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13\n" instruction " %%" reg "14, %%" reg \
                 "15, %%" reg "\\n\n.endr\ndec %0\njnz 1b\nvzeroupper"                                       \
                 : "+r"(rounds)                                                                              \
                 :                                                                                           \
                 : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9",     \
                   "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");                                    \
  }

/// With AMX, this is still the peak of the vector units.
Loop int8_loop(Isa isa) {
  if (isa >= Isa::Avx512CoreVnni) return {"vpdpbusd on 512 bits", 64, BLOCQ_LOOP("vpdpbusd", "zmm")};
  if (isa == Isa::Avx2Vnni) return {"vpdpbusd on 256 bits", 32, BLOCQ_LOOP("%{vex%} vpdpbusd", "ymm")};
  if (isa == Isa::Avx512Core) return {"vpmaddubsw on 512 bits", 64, BLOCQ_LOOP("vpmaddubsw", "zmm")};
  return {"vpmaddubsw on 256 bits", 32, BLOCQ_LOOP("vpmaddubsw", "ymm")};
}

Loop float_loop(Isa isa) {
  if (isa >= Isa::Avx512Core) return {"vfmadd231ps on 512 bits", 16, BLOCQ_LOOP("vfmadd231ps", "zmm")};
  return {"vfmadd231ps on 256 bits", 8, BLOCQ_LOOP("vfmadd231ps", "ymm")};
}
#else
Loop int8_loop(Isa /*isa*/) { fail("the peak is measured only on x86"); }
Loop float_loop(Isa isa) { return int8_loop(isa); }
#endif

/// The best of many short runs, since other work on the machine only ever slows one down.
std::string measure(const Loop& loop) {
  using Clock = std::chrono::steady_clock;
  std::chrono::duration<double> best = std::chrono::hours(1);
  for (const auto end = Clock::now() + std::chrono::seconds(1); Clock::now() < end;) {
    const auto start = Clock::now();
    loop.run();
    best = std::min<std::chrono::duration<double>>(best, Clock::now() - start);
  }
  const double macs = 1.0 * kRounds * kInstructionsInRound * loop.macs_in_instruction / best.count();
  return str(R"({"instruction": ")", loop.instruction, R"(", "macs": )", macs, '}');
}

}  // namespace
}  // namespace blocq

int main(int argc, char** argv) try {
  using namespace blocq;
  if (argc != 2) fail("usage: peak ISA, with the name that `blocq info` prints or a lesser one");
  const Isa isa = parse_isa(argv[1]);
  if (isa < Isa::Avx2 || !has_all(cpu_features(Isa::Native), features_of(isa)))
    fail("the instruction set must be avx2 or better, and one that this CPU has");
  std::printf("{\"int8\": %s, \"float32\": %s}\n", measure(int8_loop(isa)).c_str(),
              measure(float_loop(isa)).c_str());
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
