#include "runtime/plan/candidates.h"

#include <algorithm>
#include <limits>

#include "base/dtype.h"
#include "ops/fused/depth.h"
#include "runtime/dnnl/module.h"
#include "runtime/kernels/own_candidates.h"

namespace blocq {
namespace {

constexpr std::string_view kOneDnn = "dnnl";

/// Whether a weight fills AMX's tiles, which hold 16 outputs by 64 terms, well enough to beat VNNI.
bool fills_tiles(const Contraction& op, const Shape& weight) {
  const auto* conv = dynamic_cast<const FusedConv*>(&op);
  if (!conv && !dynamic_cast<const FusedDense*>(&op)) return true;
  const std::int64_t group_outputs = weight[0] / (conv ? conv->params().groups : 1);
  return group_outputs >= 16 && weight[1] >= 16 && element_count(weight) / weight[0] >= 64;
}

class OneDnnCandidate final : public Candidate {
 public:
  enum class Layers : bool { All, LargeOnAmx };

  explicit OneDnnCandidate(Layers layers) : only_large_(layers == Layers::LargeOnAmx) {}

  std::string name() const override { return str(kOneDnn, only_large_ ? ":large" : ":any"); }
  std::string_view family() const override { return kOneDnn; }
  bool runs_on(const Target& target) const override {
    return !only_large_ || target.isa == Isa::Avx512CoreAmx;
  }

  std::optional<double> cycles(const StepRequest& request, double /*to_beat*/) const override {
    const auto& op = dynamic_cast<const Contraction&>(*request.op);
    const Operand& data = request.inputs[kData];
    if (needs_wide_sums(op, data.type, data.shape) ||
        !takes(op, op.weight_shape(request.inputs[kWeight].shape)))
      return std::nullopt;
    // oneDNN chooses among its own kernels.
    return 0;
  }

  std::unique_ptr<Step> make_step(const StepRequest& request) const override {
    return onednn::make_contraction_step(request);
  }

  std::optional<Layout> weight_layout(const WeightRequest& weight, const Target& target) const override {
    if (!takes(weight.op, weight.logical_shape)) return std::nullopt;
    return onednn::weight_layout(weight.op, weight.type, weight.logical_shape, target);
  }

 private:
  bool takes(const Contraction& op, const Shape& weight) const {
    return !only_large_ || fills_tiles(op, weight);
  }

  bool only_large_;
};

std::vector<std::unique_ptr<Candidate>> make_list() {
  std::vector<std::unique_ptr<Candidate>> list;
  const auto add_own = [&](const own::Microkernel& micro) {
    std::ranges::move(own::candidates_of(micro), std::back_inserter(list));
  };
  list.push_back(std::make_unique<OneDnnCandidate>(OneDnnCandidate::Layers::LargeOnAmx));
  for (const own::Microkernel* micro : own::vector_microkernels()) add_own(*micro);
  list.push_back(std::make_unique<OneDnnCandidate>(OneDnnCandidate::Layers::All));
  // oneDNN leaves nothing that these take, so they run only when forced.
  add_own(own::kPortable);
  return list;
}

}  // namespace

std::span<const std::unique_ptr<Candidate>> all_candidates() {
  // Never destroyed: a host may use its sessions after static destructors have run.
  static const auto* const list = new std::vector(make_list());
  return *list;
}

Candidates::Candidates(const Target& target, const Options& options, const std::string& forced)
    : target_(target), required_(options.require_offload) {
  for (const std::unique_ptr<Candidate>& candidate : all_candidates()) {
    const bool allowed = forced.empty()
                             ? options.int8_kernels == Int8Kernels::Auto || candidate->family() == kOneDnn
                             : candidate->name() == forced || candidate->family() == forced;
    if (allowed && candidate->runs_on(target)) list_.push_back(candidate.get());
  }
  if (list_.empty()) fail("no candidate called ", quote(forced), " runs on this CPU");
}

std::unique_ptr<Step> Candidates::bind(const StepRequest& request) const {
  for (std::vector<const Candidate*> left = list_;;) {
    const Candidate* best = nullptr;
    double fewest = std::numeric_limits<double>::infinity();
    for (const Candidate* candidate : left) {
      if (best && candidate->family() != best->family()) break;
      const std::optional<double> cycles = candidate->cycles(request, fewest);
      if (!cycles || *cycles >= fewest) continue;
      best = candidate;
      fewest = *cycles;
    }
    if (!best) return nullptr;
    if (std::unique_ptr<Step> step = best->make_step(request)) return step;
    std::erase(left, best);
  }
}

Layout Candidates::weight_layout(const Contraction& op, DType weight_type, const Shape& logical_shape) const {
  for (const Candidate* candidate : list_) {
    if (std::optional<Layout> layout = candidate->weight_layout({op, weight_type, logical_shape}, target_))
      return *layout;
  }
  return Layout::plain(logical_shape.size() == 2 ? std::string(kDenseAxes)
                                                 : conv_axes(logical_shape.size() - 2));
}

}  // namespace blocq
