// RotaryEmbedding has a kernel because the standard's function body for it is right for one rank only.

#include <algorithm>

#include "base/parallel.h"
#include "ir/registry.h"
#include "ir/traits.h"
#include "ops/nn/image.h"
#include "ops/support/cast.h"
#include "ops/support/checks.h"
#include "ops/tensor/indices.h"

namespace blocq {
namespace {

enum Input : std::uint8_t { kData, kCosines, kSines, kPositions };

struct Sizes {
  std::int64_t batch;
  std::int64_t tokens;
  std::int64_t heads;
  std::int64_t head_size;
  /// How many pairs at the start of each head are rotated.
  std::int64_t pairs;
};

/// The data is [batch, heads, tokens, head size] or [batch, tokens, heads x head size].
class RotaryEmbedding final : public Op {
 public:
  explicit RotaryEmbedding(OpReader& reader)
      : interleaved_(reader.flag("interleaved", false)),
        heads_(reader.integer("num_heads", 0)),
        rotated_(reader.integer("rotary_embedding_dim", 0)) {}

  std::vector<DType> result_types(InputTypes inputs) const override {
    const DType type = common_type(inputs.first(kPositions));
    require_floating(type);
    if (type == DType::Float64) fail("float64 is not supported");
    if (type_at(inputs, kPositions) != DType::Undefined) require_index_type(inputs[kPositions]);
    return {type};
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    const Sizes sizes = sizes_of(inputs[kData].shape());
    const Shape& cache = inputs[kCosines].shape();
    require_rank(inputs[kCosines], inputs.has(kPositions) ? 2 : 3, "cos_cache");
    if (inputs[kSines].shape() != cache)
      fail("sin_cache ", inputs[kSines].shape(), " does not have the shape of cos_cache ", cache);
    if (cache.back() < sizes.pairs) fail("cos_cache ", cache, " is too narrow for ", sizes.pairs, " pairs");
    if (inputs.has(kPositions)) require_rank(inputs[kPositions], 2, "position_ids");
    const Shape& given = per_token(inputs);
    if ((given[0] != 1 && given[0] != sizes.batch) || (given[1] != 1 && given[1] != sizes.tokens)) {
      fail(inputs.has(kPositions) ? "position_ids " : "cos_cache ", given, " does not fit a batch of ",
           sizes.batch, " with ", sizes.tokens, " tokens");
    }
    return {inputs[kData].shape()};
  }

  void run(Inputs inputs, Outputs outputs) const override {
    run_in_float(DType::Float32, inputs, outputs, [&](Inputs in, Outputs out) { rotate(in, out[0]); });
  }

  Traits traits() const override { return {.keeps_rank = true}; }

 private:
  Sizes sizes_of(const Shape& shape) const {
    if (shape.size() != 3 && shape.size() != 4)
      fail("the input must have 3 or 4 axes, but has shape ", shape);
    if (shape.size() == 3 && (heads_ < 1 || shape[2] % heads_ != 0))
      fail("attribute 'num_heads' is ", heads_, ", but must divide the last axis of ", shape);
    Sizes sizes = shape.size() == 3 ? Sizes{shape[0], shape[1], heads_, shape[2] / heads_}
                                    : Sizes{shape[0], shape[2], shape[1], shape[3]};
    const std::int64_t rotated = rotated_ == 0 ? sizes.head_size : rotated_;
    if (rotated < 0 || rotated > sizes.head_size || rotated % 2 != 0)
      fail("cannot rotate ", rotated, " elements of a head of ", sizes.head_size, " in pairs");
    sizes.pairs = rotated / 2;
    return sizes;
  }

  /// The shape of the input that starts with the axes of batch and tokens. Either may be 1, and is repeated.
  static const Shape& per_token(Inputs inputs) {
    return inputs[inputs.has(kPositions) ? kPositions : kCosines].shape();
  }

  /// Where a token's angles start in the caches.
  static std::int64_t cache_offset(Inputs inputs, std::int64_t item, std::int64_t token) {
    const Shape& given = per_token(inputs);
    const Shape& cache = inputs[kCosines].shape();
    const std::int64_t index = item % given[0] * given[1] + token % given[1];
    return (inputs.has(kPositions) ? position_at(inputs[kPositions], index, cache[0]) : index) * cache.back();
  }

  void rotate(Inputs inputs, Tensor& output) const {
    const Sizes sizes = sizes_of(output.shape());
    const std::int64_t heads_per_item = sizes.tokens * sizes.heads;
    const std::int64_t stride = interleaved_ ? 2 : 1;
    const std::int64_t partner = interleaved_ ? 1 : sizes.pairs;
    const auto rotate_heads = [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t head = begin; head < end; ++head) {
        const std::int64_t token = (output.rank() == 3 ? head / sizes.heads : head) % sizes.tokens;
        const std::int64_t angles = cache_offset(inputs, head / heads_per_item, token);
        const float* cosines = inputs[kCosines].data<float>() + angles;
        const float* sines = inputs[kSines].data<float>() + angles;
        const float* from = inputs[kData].data<float>() + head * sizes.head_size;
        float* to = output.data<float>() + head * sizes.head_size;
        for (std::int64_t pair = 0, i = 0; pair < sizes.pairs; ++pair, i += stride) {
          to[i] = cosines[pair] * from[i] - sines[pair] * from[i + partner];
          to[i + partner] = sines[pair] * from[i] + cosines[pair] * from[i + partner];
        }
        std::copy(from + 2 * sizes.pairs, from + sizes.head_size, to + 2 * sizes.pairs);
      }
    };
    parallel_for(sizes.batch * heads_per_item, grain_for(sizes.head_size), rotate_heads);
  }

  bool interleaved_;
  std::int64_t heads_;
  std::int64_t rotated_;
};

const OpRegistration kRegistration = {{"RotaryEmbedding", 3, 4, construct<RotaryEmbedding>}};

}  // namespace
}  // namespace blocq
