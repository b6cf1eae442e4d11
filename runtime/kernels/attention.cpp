#include "runtime/kernels/attention.h"

#include <algorithm>

#include "base/memory.h"
#include "base/parallel.h"
#include "ops/fused/attention.h"
#include "simd/gemm.h"
#include "simd/rows.h"

namespace blocq::own {
namespace {

using enum FusedAttention::Input;

constexpr std::string_view kName = "blocq:attention";
/// A block of scores stays in the second-level cache between the two products.
constexpr std::int64_t kScoresPerBlock = 1 << 15;
constexpr std::int64_t kMinQueriesPerBlock = 32;
constexpr std::int64_t kMacsPerThread = 1 << 16;

class AttentionStep final : public Step {
 public:
  explicit AttentionStep(const StepRequest& request)
      : shape_(outlines_of(request.inputs), request.outputs[0].shape),
        scale_(dynamic_cast<const FusedAttention&>(*request.op).params().scale),
        has_mask_(request.inputs.size() > kMask && request.inputs[kMask].present()),
        block_(
            std::min(std::max(kScoresPerBlock / (shape_.keys + 1) + 1, kMinQueriesPerBlock), shape_.queries)),
        parts_(static_cast<int>(std::clamp<std::int64_t>(
            all_queries() / divide_up(kMacsPerThread, shape_.keys * shape_.features + 1), 1,
            request.threads))) {}

  std::string kernel() const override { return std::string(kName); }
  std::size_t thread_scratch_bytes() const override {
    return element_count({block_ + 1, shape_.keys}) * sizeof(float);
  }

  void run(const StepArguments& arguments) const override {
    if (shape_.keys == 0) {
      std::fill_n(static_cast<float*>(arguments.outputs[0]), all_queries() * shape_.value_features, 0.0F);
      return;
    }
    // Threads share the queries of all heads evenly, so a lone head keeps them all busy too.
    parallel_parts(parts_, [&](int part) {
      for (Range rows = share_of(all_queries(), part, parts_); rows.size() > 0;) {
        const std::int64_t head = rows.begin / shape_.queries;
        const std::int64_t first = rows.begin % shape_.queries;
        const std::int64_t count = std::min({block_, shape_.queries - first, rows.size()});
        attend(arguments, head / shape_.heads, head % shape_.heads, {first, first + count},
               arguments.scratch_of_part<float>(part));
        rows.begin += count;
      }
    });
  }

 private:
  std::int64_t all_queries() const { return shape_.batches * shape_.heads * shape_.queries; }

  void attend(const StepArguments& arguments, std::int64_t batch, std::int64_t head, Range queries,
              float* scores) const {
    const auto input = [&](FusedAttention::Input index) {
      return static_cast<const float*>(arguments.inputs[index]);
    };
    const std::int64_t keys = shape_.keys;
    simd::gemm({.m = queries.size(),
                .n = keys,
                .k = shape_.features,
                .a = input(kQuery) + shape_.query.at(batch, head, queries.begin),
                .a_stride = shape_.query.token,
                .b = input(kKey) + shape_.key.at(batch, head),
                .b_stride = shape_.key.token,
                .b_transposed = true,
                .c = scores,
                .c_stride = keys});
    // A mask that is broadcast along the keys is spread out for one row at a time.
    const bool spreads_mask = has_mask_ && shape_.mask_key_stride == 0;
    float* spare_row = scores + queries.size() * keys;
    const std::int64_t rows = spreads_mask ? 1 : queries.size();
    for (std::int64_t i = 0; i < queries.size(); i += rows) {
      const float* mask = has_mask_ ? input(kMask) + shape_.mask.at(batch, head, queries.begin + i) : nullptr;
      if (spreads_mask) std::fill_n(spare_row, keys, *mask);
      float* first = scores + i * keys;
      simd::softmax({first, first, rows, keys, scale_, spreads_mask ? spare_row : mask, shape_.mask.token});
    }
    simd::gemm({.m = queries.size(),
                .n = shape_.value_features,
                .k = keys,
                .a = scores,
                .a_stride = keys,
                .b = input(kValue) + shape_.value.at(batch, head),
                .b_stride = shape_.value.token,
                .c = static_cast<float*>(arguments.outputs[0]) + shape_.output.at(batch, head, queries.begin),
                .c_stride = shape_.output.token});
  }

  AttentionShape shape_;
  float scale_;
  bool has_mask_;
  /// In queries.
  std::int64_t block_;
  int parts_;
};

class AttentionCandidate final : public Candidate {
 public:
  std::string name() const override { return std::string(kName); }
  std::optional<double> cycles(const StepRequest& request, double /*to_beat*/) const override {
    return dynamic_cast<const FusedAttention*>(request.op.get()) ? std::optional(0.0) : std::nullopt;
  }
  std::unique_ptr<Step> make_step(const StepRequest& request) const override {
    return std::make_unique<AttentionStep>(request);
  }
};

}  // namespace

std::unique_ptr<Candidate> attention_candidate() { return std::make_unique<AttentionCandidate>(); }

}  // namespace blocq::own
