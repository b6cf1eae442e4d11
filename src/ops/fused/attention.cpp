#include "ops/fused/attention.h"

#include <algorithm>

#include "base/parallel.h"
#include "ir/traits.h"
#include "ops/fused/spec.h"
#include "ops/nn/channels.h"
#include "ops/support/checks.h"
#include "ops/support/shapes.h"
#include "simd/rows.h"

namespace blocq {
namespace {

using enum FusedAttention::Input;
enum Axis : std::uint8_t { kBatch, kToken, kHead, kFeature };

constexpr std::int64_t kMacsPerThread = 1 << 16;

std::unique_ptr<Op> read_attention(OpReader& reader) {
  return std::make_unique<FusedAttention>(AttentionParams{reader.required<float>("scale")});
}

const OpRegistration kRegistration = {fused_definition("FusedAttention", 3, 4, read_attention)};

AttentionShape::Rows rows_of(const Shape& shape) {
  const PerAxis strides = broadcast_strides(shape, 4);
  return {strides[kBatch], strides[kHead], strides[kToken]};
}

}  // namespace

AttentionShape::AttentionShape(Inputs inputs, const Shape& result)
    : batches(result[kBatch]),
      heads(result[kHead]),
      queries(result[kToken]),
      keys(inputs[kValue].shape()[kToken]),
      features(inputs[kQuery].shape()[kFeature]),
      value_features(result[kFeature]),
      query(rows_of(inputs[kQuery].shape())),
      key(rows_of(inputs[kKey].shape())),
      value(rows_of(inputs[kValue].shape())),
      output(rows_of(result)) {
  const PerAxis strides = broadcast_strides(inputs[kMask].shape(), 4);
  mask = {strides[0], strides[1], strides[2]};
  mask_key_stride = strides[3];
}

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
  const AttentionShape shape(inputs, outputs[0].shape());
  const auto attend = [&](std::int64_t batch, std::int64_t head, std::int64_t query, float* scores) {
    for (std::int64_t key = 0; key < shape.keys; ++key) {
      scores[key] = params_.scale *
                    simd::dot(inputs[kQuery].data<float>() + shape.query.at(batch, head, query),
                              inputs[kKey].data<float>() + shape.key.at(batch, head, key), shape.features);
      if (inputs.has(kMask))
        scores[key] +=
            inputs[kMask].data<float>()[shape.mask.at(batch, head, query) + key * shape.mask_key_stride];
    }
    if (shape.keys > 0) simd::softmax({scores, scores, 1, shape.keys});
    float* result = outputs[0].data<float>() + shape.output.at(batch, head, query);
    std::fill_n(result, shape.value_features, 0.0F);
    for (std::int64_t key = 0; key < shape.keys; ++key) {
      const float* value = inputs[kValue].data<float>() + shape.value.at(batch, head, key);
      for (std::int64_t i = 0; i < shape.value_features; ++i) result[i] += scores[key] * value[i];
    }
  };
  parallel_for(shape.batches * shape.heads * shape.queries,
               kMacsPerThread / (shape.keys * shape.features + 1), [&](std::int64_t begin, std::int64_t end) {
                 Tensor scores(DType::Float32, {shape.keys});
                 for (std::int64_t row = begin; row < end; ++row) {
                   const std::int64_t head = row / shape.queries;
                   attend(head / shape.heads, head % shape.heads, row % shape.queries, scores.data<float>());
                 }
               });
}

}  // namespace blocq
