#include "runtime/cpu.h"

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

bool cpu_has(Isa isa) {
  switch (isa) {
    case Isa::Sse41:
      return __builtin_cpu_supports("sse4.1");
    case Isa::Avx2:
      return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    case Isa::Avx2Vnni:
      return cpu_has(Isa::Avx2) && __builtin_cpu_supports("avxvnni");
    case Isa::Avx512Core:
      return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
             __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq");
    case Isa::Avx512CoreVnni:
      return cpu_has(Isa::Avx512Core) && __builtin_cpu_supports("avx512vnni");
    case Isa::Avx512CoreAmx:
      // oneDNN's AMX kernels need all of these, and a hypervisor may hide any.
      return cpu_has(Isa::Avx512CoreVnni) && cpu_has(Isa::Avx2Vnni) && __builtin_cpu_supports("avx512bf16") &&
             __builtin_cpu_supports("avx512fp16") && __builtin_cpu_supports("amx-bf16") &&
             __builtin_cpu_supports("amx-int8") && system_grants_amx();
    default:
      return false;
  }
}

bool within_cap(Isa isa, Isa cap) {
  if (cap == Isa::Native || cap == Isa::Avx512CoreAmx) return true;
  // AVX-VNNI came after AVX-512 VNNI, so the plain AVX-512 caps do not include it.
  return isa == Isa::Avx2Vnni ? cap == isa : isa <= cap;
}
#endif

Target best_target([[maybe_unused]] std::initializer_list<Isa> caps) {
  Target target;
#if defined(__x86_64__)
  target.architecture = Target::Architecture::X86;
  for (const Isa isa :
       {Isa::Sse41, Isa::Avx2, Isa::Avx2Vnni, Isa::Avx512Core, Isa::Avx512CoreVnni, Isa::Avx512CoreAmx}) {
    if (std::ranges::all_of(caps, [&](Isa cap) { return within_cap(isa, cap); }) && cpu_has(isa))
      target.isa = isa;
  }
#elif defined(__aarch64__) && defined(__linux__)
  target.architecture = Target::Architecture::Arm;
  target.dot_product = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#endif
  return target;
}

void cap_vector_code(const Target& target) {
  if (target.architecture != Target::Architecture::X86 || target.isa >= Isa::Avx512CoreVnni) return;
  // Highway gives better targets lower bits.
  const std::int64_t best_allowed = target.isa >= Isa::Avx2 ? HWY_AVX2 : HWY_SSE4;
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
