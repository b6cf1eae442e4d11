#include "ops/fused/attention.h"

#include <algorithm>

#include "base/memory.h"
#include "base/parallel.h"
#include "ir/traits.h"
#include "ops/fused/spec.h"
#include "ops/nn/channels.h"
#include "ops/support/checks.h"
#include "ops/support/shapes.h"
#include "simd/gemm.h"
#include "simd/rows.h"

namespace blocq {
namespace {

enum Input : std::uint8_t { kQuery, kKey, kValue, kMask };
enum Axis : std::uint8_t { kBatch, kToken, kHead, kFeature };

/// A block of scores stays in the second-level cache between the two products.
constexpr std::int64_t kScoresPerBlock = 1 << 15;
constexpr std::int64_t kMinQueriesPerBlock = 32;
constexpr std::int64_t kMacsPerThread = 1 << 16;

std::unique_ptr<Op> read_attention(OpReader& reader) {
  return std::make_unique<FusedAttention>(AttentionParams{reader.required<float>("scale")});
}

const OpRegistration kRegistration = {fused_definition("FusedAttention", 3, 4, read_attention)};

/// Grows once per thread, so that warm calls do not allocate.
float* scratch(std::int64_t count) {
  thread_local Tensor memory;
  if (memory.size() < count) memory = Tensor(DType::Float32, {count});
  return memory.data<float>();
}

std::int64_t token_stride(const Tensor& tensor) { return tensor.shape()[kHead] * tensor.shape()[kFeature]; }

/// A mask may repeat the scores of a lone query or key.
std::int64_t repeating_stride(const Tensor& tensor) {
  return tensor.shape()[kToken] == 1 ? 0 : token_stride(tensor);
}

std::int64_t head_offset(const Tensor& tensor, std::int64_t batch, std::int64_t head) {
  const Shape& shape = tensor.shape();
  return (shape[kBatch] == 1 ? 0 : batch) * shape[kToken] * token_stride(tensor) +
         (shape[kHead] == 1 ? 0 : head) * shape[kFeature];
}

class Attention {
 public:
  Attention(Inputs inputs, float scale, Tensor& output)
      : inputs_(inputs),
        scale_(scale),
        output_(output),
        keys_(inputs[kValue].shape()[kToken]),
        mask_strides_(broadcast_strides(inputs[kMask].shape(), 4)) {}

  void attend(std::int64_t batch, std::int64_t head, Range queries) const {
    const Tensor& query = inputs_[kQuery];
    const Tensor& key = inputs_[kKey];
    const Tensor& value = inputs_[kValue];
    float* scores = scratch((queries.size() + 1) * keys_);
    simd::gemm(
        {.m = queries.size(),
         .n = keys_,
         .k = query.shape()[kFeature],
         .a = query.data<float>() + head_offset(query, batch, head) + queries.begin * repeating_stride(query),
         .a_stride = repeating_stride(query),
         .b = key.data<float>() + head_offset(key, batch, head),
         .b_stride = repeating_stride(key),
         .b_transposed = true,
         .c = scores,
         .c_stride = keys_});
    float* spare_row = scores + queries.size() * keys_;
    // A mask that is broadcast along the keys is spread out for one row at a time.
    const std::int64_t rows = inputs_.has(kMask) && mask_strides_[3] == 0 ? 1 : queries.size();
    for (std::int64_t i = 0; i < queries.size(); i += rows) {
      float* first = scores + i * keys_;
      simd::softmax({first, first, rows, keys_, scale_, mask_row(batch, head, queries.begin + i, spare_row),
                     mask_strides_[2]});
    }
    simd::gemm({.m = queries.size(),
                .n = value.shape()[kFeature],
                .k = keys_,
                .a = scores,
                .a_stride = keys_,
                .b = value.data<float>() + head_offset(value, batch, head),
                .b_stride = token_stride(value),
                .c = output_.data<float>() + head_offset(output_, batch, head) +
                     queries.begin * token_stride(output_),
                .c_stride = token_stride(output_)});
  }

 private:
  const float* mask_row(std::int64_t batch, std::int64_t head, std::int64_t query, float* spare_row) const {
    if (!inputs_.has(kMask)) return nullptr;
    const float* row = inputs_[kMask].data<float>() + batch * mask_strides_[0] + head * mask_strides_[1] +
                       query * mask_strides_[2];
    if (mask_strides_[3] != 0) return row;
    std::fill_n(spare_row, keys_, *row);
    return spare_row;
  }

  Inputs inputs_;
  float scale_;
  Tensor& output_;
  std::int64_t keys_;
  PerAxis mask_strides_;
};

}  // namespace

FusedAttention::FusedAttention(AttentionParams params)
    : Op(fused_spec("FusedAttention", {{"scale", params.scale}})), params_(params) {}

std::vector<DType> FusedAttention::result_types(InputTypes inputs) const {
  require_type(common_type(inputs), DType::Float32, "each input");
  return {DType::Float32};
}

std::vector<Shape> FusedAttention::result_shapes(Inputs inputs) const {
  Shape groups;
  for (const Input input : {kQuery, kKey, kValue}) {
    require_rank(inputs[input], 4, "each of Q, K and V");
    groups = broadcast_shapes(groups, {inputs[input].shape()[kBatch], inputs[input].shape()[kHead]});
  }
  const Shape& query = inputs[kQuery].shape();
  const Shape& key = inputs[kKey].shape();
  const Shape& value = inputs[kValue].shape();
  Shape scores = {groups[0], groups[1], query[kToken], key[kToken]};
  if (inputs.has(kMask)) {
    if (inputs[kMask].rank() > 4) fail("the mask ", inputs[kMask].shape(), " has more than 4 axes");
    scores = broadcast_shapes(scores, inputs[kMask].shape());
  }
  if (query[kFeature] != key[kFeature] || scores[3] != value[kToken]) {
    fail("Q ", query, ", K ", key, " and V ", value, " do not fit together");
  }
  return {{scores[0], scores[2], scores[1], value[kFeature]}};
}

ShapeFacts FusedAttention::result_facts(const InputFacts& /*inputs*/, std::size_t /*output*/) const {
  return ShapeFacts::of_rank(4);
}

std::int64_t FusedAttention::macs(Inputs inputs) const {
  const Shape result = result_shapes(inputs)[0];
  const Shape& key = inputs[kKey].shape();
  const std::int64_t scores = saturating_multiply(
      element_count({result[kBatch], result[kToken], result[kHead]}), inputs[kValue].shape()[kToken]);
  return saturating_multiply(scores, key[kFeature] + result[kFeature]);
}

void FusedAttention::run(Inputs inputs, Outputs outputs) const {
  const Shape& shape = outputs[0].shape();
  const std::int64_t keys = inputs[kValue].shape()[kToken];
  if (keys == 0) {
    std::fill_n(outputs[0].data<float>(), outputs[0].size(), 0.0F);
    return;
  }
  const std::int64_t queries = shape[kToken];
  const std::int64_t heads = shape[kBatch] * shape[kHead];
  const std::int64_t block = std::max(kScoresPerBlock / keys, kMinQueriesPerBlock);
  const std::int64_t grain = divide_up(kMacsPerThread, keys * (inputs[kKey].shape()[kFeature] + 1));
  const Attention attention(inputs, params_.scale, outputs[0]);
  // Threads share the queries of all heads evenly, so a lone head keeps them all busy too.
  parallel_for(heads * queries, grain, [&](std::int64_t begin, std::int64_t end) {
    while (begin < end) {
      const std::int64_t head = begin / queries;
      const std::int64_t first = begin % queries;
      const std::int64_t count = std::min({block, queries - first, end - begin});
      attention.attend(head / shape[kHead], head % shape[kHead], {first, first + count});
      begin += count;
    }
  });
}

}  // namespace blocq
