#include "ops/attention/cached.h"

#include <algorithm>
#include <cmath>

#include "base/dtype.h"
#include "base/limits.h"
#include "base/parallel.h"
#include "ir/traits.h"
#include "ops/attention/cached_call.h"
#include "ops/fused/spec.h"
#include "ops/support/cast.h"
#include "ops/support/checks.h"
#include "ops/support/grain.h"

namespace blocq {
namespace {

using enum CachedAttention::Input;
using Params = CachedAttentionParams;

constexpr std::array<std::pair<std::string_view, std::int64_t Params::*>, 4> kSizes = {
    {{"heads", &Params::heads},
     {"cache_heads", &Params::cache_heads},
     {"repeats", &Params::repeats},
     {"window", &Params::window}}};
constexpr std::array<std::pair<std::string_view, bool Params::*>, 6> kFlags = {
    {{"causal", &Params::causal},
     {"long_masks", &Params::long_masks},
     {"short_masks", &Params::short_masks},
     {"zeroes_nan", &Params::zeroes_nan},
     {"smooth", &Params::smooth},
     {"interleaved", &Params::interleaved}}};

OpSpec spec_of(const Params& params) {
  Attributes attributes = {{"scale", params.scale},
                           {"softcap", params.softcap},
                           {"tokens_first", Ints(params.tokens_first.begin(), params.tokens_first.end())}};
  for (const auto& [name, member] : kSizes) attributes.set(std::string(name), params.*member);
  for (const auto& [name, member] : kFlags) attributes.set(std::string(name), std::int64_t{params.*member});
  return fused_spec("CachedAttention", std::move(attributes), CachedAttention::kOutputCount);
}

std::unique_ptr<Op> read_cached_attention(OpReader& reader) {
  if (reader.output_count() != CachedAttention::kOutputCount) fail("it must have 3 outputs");
  Params params{.scale = reader.required<float>("scale"), .softcap = reader.required<float>("softcap")};
  const Ints& order = reader.required<Ints>("tokens_first");
  if (order.size() != params.tokens_first.size()) fail("attribute 'tokens_first' must have 4 elements");
  std::ranges::copy(order, params.tokens_first.begin());
  for (const auto& [name, member] : kSizes) params.*member = reader.required<std::int64_t>(name);
  for (const auto& [name, member] : kFlags) params.*member = reader.flag(name, false);
  return std::make_unique<CachedAttention>(params);
}

const OpRegistration kRegistration = {fused_definition("CachedAttention", 1, kInputCount,
                                                       read_cached_attention, CachedAttention::kOutputCount)};

/// The portable kernel for one query, which adds up in float64.
void attend(const CachedCall& call, const CachedCall::Query& query) {
  const CachedShape& shape = call.shape();
  Floats scaled(shape.features);
  Floats spare(std::max(shape.features, shape.value_features));
  call.read_query(query, scaled.data());
  const CachedCall::Sight sight = call.sight_of(query);
  Floats scores;
  for (std::int64_t key = sight.keys.begin; key < sight.keys.end; ++key) {
    const float* row = call.cached_rows(kKey, query, {key, key + 1}, spare.data());
    double sum = 0;
    for (std::int64_t i = 0; i < shape.features; ++i) sum += double{scaled[i]} * row[i];
    const float cap = call.params().softcap;
    scores.push_back(static_cast<float>(cap == 0 ? sum : cap * std::tanh(sum)));
  }
  call.apply_mask(sight, sight.keys, scores.data(), 1);

  CachedCall::Softmax softmax = call.start_softmax(query);
  const float sink = softmax.largest;
  for (const float score : scores) softmax.largest = std::max(softmax.largest, score);
  double total = softmax.total * std::exp(double{sink} - softmax.largest);
  std::vector<double> sums(shape.value_features);
  for (std::int64_t key = sight.keys.begin; const float score : scores) {
    const double term = std::exp(double{score} - softmax.largest);
    const float* row = call.cached_rows(kValue, query, {key, key + 1}, spare.data());
    for (std::int64_t i = 0; i < shape.value_features; ++i) sums[i] += term * row[i];
    total += term;
    ++key;
  }
  std::ranges::transform(sums, spare.begin(), [](double sum) { return static_cast<float>(sum); });
  call.write_result(query, spare.data(), static_cast<float>(total));
}

}  // namespace

CachedAttention::CachedAttention(const CachedAttentionParams& params) : Op(spec_of(params)), params_(params) {
  const auto is_count = [](std::int64_t count) { return count >= 0 && count <= limits::kMaxElements; };
  if (!is_count(params.heads) || !is_count(params.cache_heads) || !is_count(params.repeats) ||
      (params.heads > 0 && (params.cache_heads == 0 || params.heads % params.cache_heads != 0))) {
    fail("its ", params.heads, " heads are no multiple of the ", params.cache_heads, " of K and V");
  }
  if (!(params.softcap >= 0)) fail("attribute 'softcap' is ", params.softcap, ", but must not be negative");
}

std::vector<DType> CachedAttention::result_types(InputTypes inputs) const {
  const auto given = [&](Input input) { return type_at(inputs, input) != DType::Undefined; };
  const auto require_both = [&](Input first, Input second, std::string_view names) {
    if (type_at(inputs, first) != type_at(inputs, second))
      fail(names, " must be given together, in one type");
  };
  require_both(kKey, kValue, "K and V");
  require_both(kPastKey, kPastValue, "the past K and V");
  require_both(kLastPositions, kTotalLength, "seqlens_k and total_sequence_length");
  require_both(kCosines, kSines, "cos_cache and sin_cache");
  if (params_.heads == 0 && !given(kKey)) fail("K and V are required but missing");
  const DType type = inputs[kQuery];
  const DType cache = given(kPastKey) ? inputs[kPastKey] : type;
  for (const DType floats : {type, cache}) {
    if (!is_floating(floats) || floats == DType::Float64) fail(floats, " is not supported");
  }
  for (const Input input : {kKey, kCosines, kSinks, kFactor}) {
    if (given(input)) require_type(inputs[input], type, str("input ", int{input}));
  }
  if (given(kLastPositions)) require_type(inputs[kLastPositions], DType::Int32, "seqlens_k");
  if (given(kPositions)) require_type(inputs[kPositions], DType::Int64, "position_ids");
  if (given(kMask) && inputs[kMask] != DType::Bool) require_type(inputs[kMask], type, "the mask");
  return {type, cache, cache};
}

std::vector<Shape> CachedAttention::result_shapes(Inputs inputs) const {
  const CachedShape shape(params_, inputs);
  Shape result = {shape.batches, shape.heads, shape.queries, shape.value_features};
  if (params_.tokens_first.back()) std::swap(result[1], result[2]);
  if (params_.heads > 0) result = {shape.batches, shape.queries, shape.heads * shape.value_features};
  return {result,
          {shape.cache_batches, shape.cache_heads, shape.present_length, shape.features},
          {shape.cache_batches, shape.cache_heads, shape.present_length, shape.value_features}};
}

std::int64_t CachedAttention::macs(Inputs inputs) const {
  const CachedShape shape(params_, inputs);
  return saturating_multiply(
      saturating_multiply(saturating_multiply(shape.batches, shape.heads), shape.queries),
      saturating_multiply(shape.most_keys, shape.features + shape.value_features));
}

ShapeFacts CachedAttention::result_facts(const InputFacts& /*inputs*/, std::size_t output) const {
  return ShapeFacts::of_rank(output == kResult && params_.heads > 0 ? 3 : 4);
}

void CachedAttention::run(Inputs inputs, Outputs outputs) const {
  std::vector<Tensor> wide(inputs.begin(), inputs.end());
  wide.resize(kInputCount);
  std::array<const void*, kInputCount> elements{};
  for (std::size_t i = 0; i < wide.size(); ++i) {
    if (is_floating(wide[i].type()) && !is_cache(i)) wide[i] = cast(wide[i], DType::Float32);
    elements.at(i) = wide[i].data();
  }
  // CachedCall takes the type of the present caches from the past ones, so give it empty ones if there are
  // none.
  if (!inputs.has(kPastKey))
    wide[kPastKey] = wide[kPastValue] = placeholder(outputs[kPresentKey].type(), Shape(4));
  Tensor result(DType::Float32, outputs[kResult].shape());
  const std::array results = {result.data(), outputs[kPresentKey].data(), outputs[kPresentValue].data()};
  const CachedCall call(params_, wide, elements.data(), results.data(), nullptr);
  const CachedShape& shape = call.shape();
  Floats spare(shape.features);
  for (std::int64_t i = 0; i < call.cache_count(); ++i) call.append(i, spare.data());
  if (outputs[kResult].size() == 0) return;
  parallel_for(shape.batches * shape.heads * shape.queries, grain_for(shape.most_keys * shape.features),
               [&](std::int64_t begin, std::int64_t end) {
                 for (std::int64_t i = begin; i < end; ++i) {
                   const std::int64_t head = i / shape.queries;
                   attend(call, {head / shape.heads, head % shape.heads, i % shape.queries});
                 }
               });
  cast_into(result, outputs[kResult]);
}

}  // namespace blocq
