#include "runtime/kernels/attention/attention.h"

#include <algorithm>

#include "base/memory.h"
#include "ops/fused/depth.h"
#include "runtime/kernels/attention/block.h"

namespace blocq::own {
namespace {

using attention::Block;

constexpr std::string_view kName = "blocq:attention";
constexpr std::int64_t kMacsPerThread = 1 << 16;

class AttentionStep final : public Step {
 public:
  explicit AttentionStep(const StepRequest& request) : problem_(request) {
    const std::int64_t block_macs = kPanelColumns * problem_.shape.keys * problem_.shape.features;
    parts_ = static_cast<int>(std::clamp<std::int64_t>(
        problem_.all_blocks() / divide_up(kMacsPerThread, block_macs + 1), 1, request.threads));
  }

  std::string kernel() const override {
    const bool integers = problem_.integer_scores || problem_.integer_weights;
    return integers ? str(kName, ':', problem_.micro.name) : std::string(kName);
  }
  std::size_t thread_scratch_bytes() const override { return problem_.scratch.bytes; }

  void run(const StepArguments& arguments) const override {
    const AttentionSequence sequence(*problem_.op, {arguments.inputs, problem_.input_count});
    // Threads share the blocks of all heads, so a lone head keeps them all busy too.
    parallel_parts(parts_, [&](int part) {
      attention::Operands operands(problem_, sequence, arguments, part);
      const Range blocks = share_of(problem_.all_blocks(), part, parts_);
      for (std::int64_t i = blocks.begin; i < blocks.end; ++i)
        attend(problem_, sequence, operands, block_at(i));
    });
  }

 private:
  /// A head's blocks of queries get nearly equal widths, since a narrow one cannot keep the multipliers busy.
  Block block_at(std::int64_t index) const {
    const AttentionShape& shape = problem_.shape;
    const std::int64_t blocks = problem_.blocks_per_head;
    const Range panels = share_of(divide_up(shape.queries, kPanelColumns), index % blocks, blocks);
    return {.batch = index / blocks / shape.heads,
            .head = index / blocks % shape.heads,
            .queries = {panels.begin * kPanelColumns, std::min(panels.end * kPanelColumns, shape.queries)},
            .width = panels.size() * kPanelColumns};
  }

  attention::Problem problem_;
  int parts_;
};

class AttentionCandidate final : public Candidate {
 public:
  std::string name() const override { return std::string(kName); }

  std::optional<double> cycles(const StepRequest& request, double /*to_beat*/) const override {
    const auto* op = dynamic_cast<const FusedAttention*>(request.op.get());
    if (!op) return std::nullopt;
    const AttentionShape shape = attention::shape_of(request);
    const bool too_deep = (op->has_integer_scores() && shape.features > kAlwaysSafeDepth) ||
                          (op->has_integer_weights() && shape.keys > kAlwaysSafeDepth);
    return shape.has_strides && !too_deep ? std::optional(0.0) : std::nullopt;
  }

  std::unique_ptr<Step> make_step(const StepRequest& request) const override {
    return std::make_unique<AttentionStep>(request);
  }
};

}  // namespace

std::unique_ptr<Candidate> attention_candidate() { return std::make_unique<AttentionCandidate>(); }

}  // namespace blocq::own
