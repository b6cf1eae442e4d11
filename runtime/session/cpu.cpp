#include "runtime/session/cpu.h"

#include <hwy/targets.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <optional>

#if defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

#include "base/text.h"
#include "cpu/features.h"
#include "runtime/dnnl/module.h"

namespace blocq {
namespace {

/// What use_target() settled on. Until then it is Native, which caps nothing.
std::atomic<Isa> settled_isa = Isa::Native;

#ifdef __x86_64__
/// Linux lets a process use AMX only once it has asked, and may refuse.
bool system_grants_amx() {
  constexpr long kRequestPermission = 0x1023;
  constexpr long kTileData = 18;
  return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}

#endif

Target best_target([[maybe_unused]] std::initializer_list<Isa> caps) {
  Target target;
#if defined(__x86_64__)
  target.architecture = Target::Architecture::X86;
  CpuFeatures features = cpu_features(Isa::Native);
  for (const Isa cap : caps) features &= features_of(cap);
  if (has_all(features, kAmx) && !system_grants_amx()) features &= ~kAmx;
  for (const Isa isa :
       {Isa::Sse41, Isa::Avx2, Isa::Avx2Vnni, Isa::Avx512Core, Isa::Avx512CoreVnni, Isa::Avx512CoreAmx}) {
    if (has_all(features, features_of(isa))) target.isa = isa;
  }
  target.bfloat16 = target.isa == Isa::Avx512CoreAmx;
#elif defined(__aarch64__) && defined(__linux__)
  target.architecture = Target::Architecture::Arm;
  target.dot_product = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#endif
  return target;
}

void cap_vector_code(const Target& target) {
  if (target.architecture != Target::Architecture::X86 || target.isa >= Isa::Avx512CoreVnni) return;
  // Highway gives better targets lower bits.
  const std::int64_t best_allowed = target.isa >= Isa::Avx512Core ? HWY_AVX3
                                    : target.isa >= Isa::Avx2     ? HWY_AVX2
                                                                  : HWY_SSE4;
  hwy::DisableTargets(best_allowed - 1);
}

}  // namespace

std::string cpu_name() {
#ifdef __x86_64__
  constexpr unsigned kFirstBrandLeaf = 0x80000002;
  std::array<unsigned, 13> words{};
  for (std::size_t leaf = 0; leaf < 3; ++leaf) {
    unsigned* word = &words.at(4 * leaf);
    __get_cpuid(kFirstBrandLeaf + leaf, word, word + 1, word + 2, word + 3);
  }
  const std::string_view brand = reinterpret_cast<const char*>(words.data());
  const std::size_t first = brand.find_first_not_of(' ');
  if (first != std::string_view::npos)
    return printable(brand.substr(first, brand.find_last_not_of(' ') + 1 - first));
#endif
  return "unknown CPU";
}

Target detect_target(Isa cap) {
  const Target target = best_target({cap});
  return cap == Isa::Native ? onednn::as_in_use(target) : target;
}

Target foresee_target(Isa cap) {
  const Isa settled = settled_isa;
  const bool follows_environment = cap == Isa::Native && settled == Isa::Native;
  return best_target({follows_environment ? onednn::cap_from_environment() : cap, settled});
}

std::string_view isa_name(const Target& target) {
  if (target.architecture == Target::Architecture::Arm) return target.dot_product ? "neon_dot" : "neon";
  return target.isa == Isa::Native ? "generic" : to_string(target.isa);
}

void use_target(const Target& target) {
  static std::mutex mutex;
  static std::optional<Target> settled;
  const std::scoped_lock lock(mutex);
  if (!settled) {
    onednn::use_target(target);
    cap_vector_code(target);
    settled = target;
    settled_isa = target.isa;
  } else if (settled->isa != target.isa) {
    fail("this process already runs on instruction set ", isa_name(*settled), " and cannot change to ",
         isa_name(target),
         ": the isa cap is process-wide, so use the same one for every session, or another process");
  }
}

}  // namespace blocq
