#include "runtime/dnnl/module.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>

#include "base/text.h"
#include "runtime/dnnl/primitive.h"

namespace blocq::onednn {
namespace {

/// From the best down. oneDNN's values are bit masks in which a set includes those that it builds on.
constexpr std::array<std::pair<Isa, dnnl::cpu_isa>, 6> kInstructionSets = {{
    {Isa::Avx512CoreAmx, dnnl::cpu_isa::avx512_core_amx},
    {Isa::Avx512CoreVnni, dnnl::cpu_isa::avx512_core_vnni},
    {Isa::Avx512Core, dnnl::cpu_isa::avx512_core},
    {Isa::Avx2Vnni, dnnl::cpu_isa::avx2_vnni},
    {Isa::Avx2, dnnl::cpu_isa::avx2},
    {Isa::Sse41, dnnl::cpu_isa::sse41},
}};

/// The names in ONEDNN_MAX_CPU_ISA that leave out some of Blocq's sets. oneDNN ignores unknown names.
constexpr std::array<std::pair<std::string_view, Isa>, 12> kCapNames = {{
    {"sse41", Isa::Sse41},
    {"avx", Isa::Sse41},
    {"avx2", Isa::Avx2},
    {"avx2_vnni", Isa::Avx2Vnni},
    {"avx2_vnni_2", Isa::Avx2Vnni},
    {"avx512_core", Isa::Avx512Core},
    {"avx512_core_vnni", Isa::Avx512CoreVnni},
    {"avx512_core_bf16", Isa::Avx512CoreVnni},
    {"avx512_core_fp16", Isa::Avx512CoreVnni},
    {"avx10_1_512", Isa::Avx512CoreVnni},
    {"avx10_2", Isa::Avx512CoreVnni},
    {"avx10_2_512", Isa::Avx512CoreVnni},
}};

bool is_in_use(dnnl::cpu_isa set) {
  return (static_cast<unsigned>(set) & ~static_cast<unsigned>(dnnl::get_effective_cpu_isa())) == 0;
}

}  // namespace

std::string version() {
  const dnnl::version_t* version = dnnl::version();
  return str(version->major, '.', version->minor, '.', version->patch);
}

Isa effective_isa() {
  for (const auto& [isa, mask] : kInstructionSets) {
    if (is_in_use(mask)) return isa;
  }
  return Isa::Native;
}

Target as_in_use(Target target) {
  if (target.architecture != Target::Architecture::X86) return target;
  target.isa = effective_isa();
  target.bfloat16 = is_in_use(dnnl::cpu_isa::avx512_core_bf16);
  return target;
}

Isa cap_from_environment() {
  for (const char* variable : {"ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA"}) {
    const char* value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe)
    if (!value || *value == 0) continue;
    std::string name = value;
    for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    const auto* known = std::ranges::find(kCapNames, name, &std::pair<std::string_view, Isa>::first);
    return known == kCapNames.end() ? Isa::Native : known->second;
  }
  return Isa::Native;
}

void use_target(const Target& target) {
  const auto* set = std::ranges::find(kInstructionSets, target.isa, &std::pair<Isa, dnnl::cpu_isa>::first);
  if (target.architecture != Target::Architecture::X86 || set == kInstructionSets.end()) return;
  dnnl::set_max_cpu_isa(set->second);
  const Isa effective = effective_isa();
  if (effective == target.isa) return;
  fail("oneDNN already runs with instruction set ", to_string(effective),
       " in this process, and cannot change to ", to_string(target.isa));
}

}  // namespace blocq::onednn
