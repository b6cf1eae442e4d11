#include "runtime/dnnl/module.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>

#include "base/parallel.h"
#include "base/text.h"
#include "runtime/dnnl/convolution.h"
#include "runtime/dnnl/steps.h"
#include "runtime/dnnl/threads.h"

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

/// Sizes at which to ask oneDNN for a layout before the real ones are known.
constexpr std::int64_t kTypicalPixels = 14;
constexpr std::int64_t kTypicalRows = 128;

}  // namespace

std::string version() {
  const dnnl::version_t* version = dnnl::version();
  return str(version->major, '.', version->minor, '.', version->patch);
}

Isa effective_isa() {
  const auto effective = static_cast<unsigned>(dnnl::get_effective_cpu_isa());
  for (const auto& [isa, mask] : kInstructionSets) {
    if ((static_cast<unsigned>(mask) & ~effective) == 0) return isa;
  }
  return Isa::Native;
}

Target as_in_use(Target target) {
  if (target.architecture == Target::Architecture::X86) target.isa = effective_isa();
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

Layout weight_layout(const Contraction& op, DType weight_type, const Shape& logical_shape,
                     const Target& target) {
  const bool dense = dynamic_cast<const FusedDense*>(&op) != nullptr;
  Layout plain = Layout::plain(dense ? std::string(kDenseAxes) : conv_axes(logical_shape.size() - 2));
  ConvProblem problem =
      problem_of(op, weight_type == DType::Float32 ? DType::Float32 : DType::UInt8, logical_shape);
  // These kernels read a form of their own, which is quickest to derive from the plain one.
  if (problem.groups != 1 || problem.transposed || (problem.quantized() && !has_fast_int8(target)))
    return plain;

  use_target(target);
  const Concurrency concurrency(thread_count());
  for (std::size_t i = 3 - problem.rank; i < 3; ++i) {
    Axis& axis = problem.axes[i];
    axis.input = axis.output = dense ? kTypicalRows : kTypicalPixels;
    axis.pad = axis.kernel / 2;
  }
  const dnnl::primitive_desc description = Convolution{problem, problem.data_type}.describe();
  if (!is_direct(description)) return plain;
  return layout_of(description.weights_desc(), problem, op).value_or(plain);
}

std::unique_ptr<Step> make_contraction_step(const StepRequest& request) {
  const DType data = request.inputs[kData].type;
  const DType weight = request.inputs[kWeight].type;
  const bool signed_data_saturates =
      data == DType::Int8 && request.target.architecture == Target::Architecture::X86;
  if (data != DType::Float32 && (weight != DType::Int8 || signed_data_saturates))
    fail("oneDNN cannot multiply ", data, " by ", weight, " exactly");

  // A primitive is made for the number of threads that will run it.
  const ThreadScope threads(request.threads);
  const Concurrency concurrency(request.threads);
  if (dynamic_cast<const FusedMatMul*>(request.op.get())) return make_matmul_step(request);
  Terms terms(request);
  std::unique_ptr<Step> step = try_post_op_step(request, terms);
  return step ? std::move(step) : make_summed_step(request, terms);
}

}  // namespace blocq::onednn
