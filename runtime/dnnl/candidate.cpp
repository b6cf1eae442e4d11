#include "runtime/dnnl/candidate.h"

#include "base/parallel.h"
#include "base/text.h"
#include "ops/fused/depth.h"
#include "runtime/dnnl/conv/convolution.h"
#include "runtime/dnnl/conv/steps.h"
#include "runtime/dnnl/matmul/matmul_step.h"
#include "runtime/dnnl/module.h"
#include "runtime/dnnl/threads.h"
#include "runtime/step/matmul_problem.h"

namespace blocq::onednn {
namespace {

/// Each piece of a convolution is a primitive, which takes time and some kilobytes to make.
constexpr std::int64_t kMostPieces = 4096;

bool is_matmul(const Op& op) { return dynamic_cast<const FusedMatMul*>(&op) != nullptr; }

/// Whether a weight fills AMX's tiles, which hold 16 outputs by 64 terms, well enough to beat VNNI.
bool fills_tiles(const Contraction& op, const Shape& weight) {
  if (is_matmul(op)) return true;
  const auto* conv = dynamic_cast<const FusedConv*>(&op);
  const std::int64_t group_outputs = weight[0] / (conv ? conv->params().groups : 1);
  return group_outputs >= 16 && weight[1] >= 16 && element_count(weight) / weight[0] >= 64;
}

/// The layout that oneDNN's kernel for this layer usually reads.
Layout usual_layout(const WeightRequest& weight, const Target& target) {
  Layout plain = Layout::plain(weight.axes());
  const ConvProblem problem = typical_problem(
      weight.op, weight.type == DType::Float32 ? DType::Float32 : DType::UInt8, weight.logical_shape);
  // Grouped and transposed convs need a form of their own, which is quickest to derive from the plain layout.
  if (problem.groups != 1 || problem.transposed) return plain;

  use_target(target);
  const Concurrency concurrency(thread_count());
  const dnnl::primitive_desc description = Convolution{problem, problem.sum_type()}.describe();
  if (!is_direct(description)) return plain;
  return layout_of(description.weights_desc(), problem, weight.op).value_or(plain);
}

/// Null if `multiplied` is bfloat16, and oneDNN has no kernel of its own for the layer in that type.
std::unique_ptr<Step> make_layer_step(const StepRequest& request, DType multiplied) {
  // A primitive is made for the number of threads that will run it.
  const ThreadScope threads(request.threads);
  const Concurrency concurrency(request.threads);
  if (is_matmul(*request.op)) return make_matmul_step(request, multiplied);
  Terms terms(request, multiplied);
  std::unique_ptr<Step> step = terms.problem().quantized() ? try_strip_step(request, terms)
                                                           : try_post_op_step(request, terms.problem());
  return step ? std::move(step) : make_summed_step(request, terms);
}

class OneDnnCandidate final : public Candidate {
 public:
  explicit OneDnnCandidate(bool only_large) : only_large_(only_large) {}

  std::string name() const override { return str(kFamily, only_large_ ? ":large" : ":any"); }
  std::string family() const override { return std::string(kFamily); }
  bool runs_on(const Target& target) const override {
    return !only_large_ || target.isa == Isa::Avx512CoreAmx;
  }

  std::optional<DType> data_type(const Target& target) const override {
    // Arm's dot product takes two operands of one type. On x86, signed data would saturate.
    return target.architecture == Target::Architecture::Arm && has_fast_int8(target) ? DType::Int8
                                                                                     : DType::UInt8;
  }

  std::optional<Layout> weight_layout(const WeightRequest& weight, const Target& target) const override {
    if (!takes(weight.op, weight.logical_shape)) return std::nullopt;
    return usual_layout(weight, target);
  }

  std::optional<double> cycles(const StepRequest& request, double /*to_beat*/) const override {
    const auto* op = dynamic_cast<const Contraction*>(request.op.get());
    if (!op || (!is_matmul(*op) && !has_constant_weight(request))) return std::nullopt;
    const Operand& data = request.inputs[kData];
    const Operand& weight = request.inputs[kWeight];
    const bool legal =
        data.type == DType::Float32 || (data.type == data_type(request.target) && weight.type == DType::Int8);
    if (!legal || needs_wide_sums(*op, data.type, data.shape) || !takes(*op, op->weight_shape(weight.shape)))
      return std::nullopt;
    if (!is_matmul(*op) && count_pieces(problem_of(request), request.target) > kMostPieces)
      return std::nullopt;
    // oneDNN chooses among its own kernels.
    return 0;
  }

  std::unique_ptr<Step> make_step(const StepRequest& request) const override {
    return make_layer_step(request, request.inputs[kData].type);
  }

 private:
  bool takes(const Contraction& op, const Shape& weight) const {
    return !only_large_ || fills_tiles(op, weight);
  }

  bool only_large_;
};

class Bfloat16Candidate final : public Candidate {
 public:
  std::string name() const override { return std::string(kBfloat16); }
  bool runs_on(const Target& target) const override { return target.bfloat16; }

  std::optional<double> cycles(const StepRequest& request, double /*to_beat*/) const override {
    if (!dynamic_cast<const Contraction*>(request.op.get()) || request.inputs[kData].type != DType::Float32)
      return std::nullopt;
    return gains(request) ? std::optional(0.0) : std::nullopt;
  }

  std::unique_ptr<Step> make_step(const StepRequest& request) const override {
    return make_layer_step(request, DType::BFloat16);
  }

 private:
  /// Every call has to round the operands that are not constant. That pays only if each element is then
  /// multiplied many times.
  static bool gains(const StepRequest& request) {
    constexpr std::int64_t kLeastUses = 8;
    if (is_matmul(*request.op)) {
      const MatMulProblem problem(request.inputs[kData].shape, request.inputs[kWeight].shape);
      return problem.rows >= kLeastUses && problem.columns >= kLeastUses;
    }
    if (!has_constant_weight(request)) return false;
    const ConvProblem problem = problem_of(request);
    return problem.group_outputs() >= kLeastUses && count_pieces(problem, request.target) <= kMostPieces;
  }
};

}  // namespace

std::unique_ptr<Candidate> candidate_for_any_layer() { return std::make_unique<OneDnnCandidate>(false); }
std::unique_ptr<Candidate> candidate_for_large_layers() { return std::make_unique<OneDnnCandidate>(true); }
std::unique_ptr<Candidate> candidate_for_bfloat16() { return std::make_unique<Bfloat16Candidate>(); }

}  // namespace blocq::onednn
