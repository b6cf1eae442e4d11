#include "runtime/cpu.h"

#include <hwy/targets.h>

#include <array>
#include <mutex>
#include <optional>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

#include "base/text.h"
#include "runtime/dnnl/module.h"

namespace blocq {
namespace {

#ifdef __x86_64__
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
      return cpu_has(Isa::Avx512CoreVnni) && __builtin_cpu_supports("amx-int8");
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

Target detect_target([[maybe_unused]] Isa cap) {
  Target target;
#if defined(__x86_64__)
  target.architecture = Target::Architecture::X86;
  for (const Isa isa :
       {Isa::Sse41, Isa::Avx2, Isa::Avx2Vnni, Isa::Avx512Core, Isa::Avx512CoreVnni, Isa::Avx512CoreAmx}) {
    if (cpu_has(isa) && within_cap(isa, cap)) target.isa = isa;
  }
#elif defined(__aarch64__) && defined(__linux__)
  target.architecture = Target::Architecture::Arm;
  target.dot_product = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#endif
  return target;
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
  } else if (settled->isa != target.isa) {
    fail("this process already runs on instruction set ", isa_name(*settled), " and cannot change to ",
         isa_name(target),
         ": the isa cap is process-wide, so use the same one for every session, or another process");
  }
}

}  // namespace blocq
