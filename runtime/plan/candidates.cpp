#include "runtime/plan/candidates.h"

#include <algorithm>
#include <limits>

#include "base/dtype.h"
#include "ir/bodies.h"
#include "ops/blockwise/dense.h"
#include "runtime/dnnl/candidate.h"
#include "runtime/dnnl/matmul/blockwise.h"
#include "runtime/fallback/portable_step.h"
#include "runtime/kernels/attention/attention.h"
#include "runtime/kernels/blockwise/blockwise.h"
#include "runtime/kernels/conv1d.h"
#include "runtime/kernels/own_candidates.h"
#include "runtime/kernels/product/float_product.h"

namespace blocq {
namespace {

std::vector<std::unique_ptr<Candidate>> make_list() {
  std::vector<std::unique_ptr<Candidate>> list;
  const auto add_own = [&](const own::Microkernel& micro) {
    std::ranges::move(own::candidates_of(micro), std::back_inserter(list));
  };
  list.push_back(own::attention_candidate());
  list.push_back(own::float_product_candidate());
  list.push_back(own::float_blockwise_candidate());
  list.push_back(onednn::candidate_for_bfloat16());
  list.push_back(own::float_conv1d_candidate());
  list.push_back(onednn::candidate_for_large_layers());
  for (const own::Microkernel* micro : own::vector_microkernels()) add_own(*micro);
  list.push_back(onednn::candidate_for_any_layer());
  // The portable microkernel comes after oneDNN, so unless a test forces it, it gets only block-quantized
  // layers.
  add_own(own::kPortable);
  list.push_back(onednn::blockwise_candidate());
  list.push_back(fallback_candidate());
  return list;
}

/// Whether the model is promised the same bytes on every CPU (docs/numerics.md): it has a quantized layer,
/// and no float conv or dense, whose sums oneDNN adds in an order that depends on the CPU.
bool promises_same_bits(const Graph& model) {
  bool quantized = false;
  bool has_float_layer = false;
  for_each_graph(model, [&](const Graph& graph) {
    for (const Node& node : graph.nodes) {
      if (node.region == kNoRegion || !node.as<Contraction>()) continue;
      const bool bytes = is_8bit(graph.type_of(node.inputs[kData])) || node.as<FusedBlockDense>() != nullptr;
      has_float_layer |= !bytes && !node.as<FusedMatMul>();
      quantized |= bytes;
    }
  });
  return quantized && !has_float_layer;
}

/// Such a model is planned again in most calls, and oneDNN takes longer to generate a product than to run it.
bool has_shapes_from_data(const Graph& model) {
  return any_node(
      model, [](const Node& node) { return node.op->has_dynamic_shapes() && bodies_of(*node.op).empty(); });
}

const Candidate& cheapest(const std::vector<const Candidate*>& list, const StepRequest& request) {
  const Candidate* best = nullptr;
  double fewest = std::numeric_limits<double>::infinity();
  for (const Candidate* candidate : list) {
    if (best && candidate->family() != best->family()) break;
    const std::optional<double> cycles = candidate->cycles(request, fewest);
    if (!cycles || *cycles >= fewest) continue;
    best = candidate;
    fewest = *cycles;
  }
  return best ? *best : *list.back();
}

}  // namespace

std::span<const std::unique_ptr<Candidate>> all_candidates() {
  // Never destroyed: a host may use its sessions after static destructors have run.
  static const auto* const list = new std::vector(make_list());
  return *list;
}

Candidates::Candidates(const Target& target, const Options& options, const Graph& model,
                       const std::string& forced)
    : target_(target), required_(options.require_offload) {
  const auto allowed = [&](const Candidate& candidate) {
    if (!forced.empty()) return candidate.name() == forced || candidate.family() == forced;
    if (candidate.name() == own::kFloatProduct)
      return promises_same_bits(model) ||
             (options.precision == Precision::Strict && has_shapes_from_data(model));
    if (candidate.name() == own::kFloatBlockwise || candidate.name() == own::kFloatConv1d)
      return options.int8_kernels == Int8Kernels::Auto;
    if (candidate.name() == onednn::kBfloat16)
      return options.precision == Precision::Fast && !promises_same_bits(model);
    return options.int8_kernels == Int8Kernels::Auto || candidate.family() == onednn::kFamily ||
           !candidate.data_type(target);
  };
  for (const std::unique_ptr<Candidate>& candidate : all_candidates()) {
    if (candidate->runs_on(target) && allowed(*candidate)) list_.push_back(candidate.get());
  }
  if (list_.empty()) fail("no candidate called ", quote(forced), " runs on this CPU");
  if (const Candidate* fallback = all_candidates().back().get(); list_.back() != fallback)
    list_.push_back(fallback);
}

Binding Candidates::bind(const StepRequest& request) const {
  for (std::vector<const Candidate*> left = list_;;) {
    const Candidate* best = &cheapest(left, request);
    if (std::unique_ptr<Step> step = best->make_step(request)) return {std::move(step), best == list_.back()};
    std::erase(left, best);
  }
}

void Candidates::pack(const StepRequest& request) const { cheapest(list_, request).pack(request); }

// A value may feed several layers, so all candidates for one CPU must agree.
DType Candidates::data_type() const {
  for (const Candidate* candidate : list_) {
    if (const std::optional<DType> type = candidate->data_type(target_)) return *type;
  }
  return DType::UInt8;
}

Layout Candidates::weight_layout(const Contraction& op, DType weight_type, const Shape& logical_shape) const {
  const WeightRequest weight{op, weight_type, logical_shape};
  for (const Candidate* candidate : list_) {
    if (std::optional<Layout> layout = candidate->weight_layout(weight, target_)) return *layout;
  }
  return Layout::plain(weight.axes());
}

}  // namespace blocq
