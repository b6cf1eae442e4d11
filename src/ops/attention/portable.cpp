// FusedAttention's portable kernel, which takes one query at a time.
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "base/parallel.h"
#include "ops/attention/sequence.h"
#include "ops/attention/shape.h"
#include "ops/support/cast.h"
#include "ops/support/copy.h"
#include "simd/gemm.h"

namespace blocq {
namespace {

using enum FusedAttention::Input;
using Strides = AttentionShape::Strides;

constexpr std::int64_t kMacsPerThread = 1 << 16;

float rounded(float x, const StepRounding& rounding) {
  const float steps = x * rounding.multiplier;
  return std::nearbyint(std::min(steps > rounding.lowest ? steps : rounding.lowest, rounding.highest));
}

float term(float difference, float factor) {
  const float nearest = std::fma(difference, factor, softmax_term::kRounder);
  if (nearest < softmax_term::kLowestRounded) return 0;
  const float rest = std::fma(difference, factor, softmax_term::kRounder - nearest);
  float power = softmax_term::kPolynomial[0];
  for (const float coefficient : std::span(softmax_term::kPolynomial).subspan(1))
    power = std::fma(power, rest, coefficient);
  return power * std::bit_cast<float>(std::bit_cast<std::uint32_t>(nearest) << 23U);
}

/// An operand as one row-major matrix for each head. Quantized values are integers less their zero point.
struct Matrices {
  Tensor values;
  /// 0 where it is broadcast.
  Strides strides;

  const float* at(std::int64_t batch, std::int64_t head, std::int64_t row = 0) const {
    return values.data<float>() + strides.at(batch, head, row);
  }
};

/// `row` times a matrix of `depth` rows. Integers are summed exactly.
void multiply(const float* row, const float* matrix, std::int64_t depth, std::int64_t columns,
              std::int64_t matrix_stride, bool integers, float* result) {
  if (!integers) {
    return simd::gemm(
        {.m = 1, .n = columns, .k = depth, .a = row, .b = matrix, .b_stride = matrix_stride, .c = result});
  }
  std::vector<double> sums(columns);
  for (std::int64_t k = 0; k < depth; ++k) {
    for (std::int64_t i = 0; i < columns; ++i) sums[i] += row[k] * matrix[k * matrix_stride + i];
  }
  std::ranges::transform(sums, result, [](double sum) { return static_cast<float>(sum); });
}

std::span<float> floats_of(Tensor& tensor) {
  return {tensor.data<float>(), static_cast<std::size_t>(tensor.size())};
}

std::vector<const void*> elements_of(Inputs inputs) {
  std::vector<const void*> elements;
  for (const Tensor& input : inputs) elements.push_back(input.defined() ? input.data() : nullptr);
  return elements;
}

class Call {
 public:
  Call(const FusedAttention& op, Inputs inputs)
      : op_(op),
        params_(op.params()),
        inputs_(inputs),
        shape_(params_, inputs),
        sequence_(op, elements_of(inputs)),
        query_(matrices_of(kQuery)),
        key_(matrices_of(kKey)),
        value_(matrices_of(kValue)) {}

  void run(Tensor& output) const {
    parallel_for(shape_.batches * shape_.heads * shape_.queries,
                 kMacsPerThread / (shape_.keys * shape_.features + 1),
                 [&](std::int64_t begin, std::int64_t end) {
                   Tensor row(DType::Float32, {shape_.keys});
                   Tensor result(DType::Float32, {shape_.value_features});
                   for (std::int64_t i = begin; i < end; ++i) {
                     const std::int64_t head = i / shape_.queries;
                     attend({head / shape_.heads, head % shape_.heads, i % shape_.queries}, floats_of(row),
                            floats_of(result), output);
                   }
                 });
  }

 private:
  struct Query {
    std::int64_t batch;
    std::int64_t head;
    std::int64_t token;
  };

  /// The matrices of Q, K or V. Those of K are transposed.
  Matrices matrices_of(std::size_t index) const {
    const AttentionOperand& operand = params_.operands[index];
    Tensor values = cast(transposed(inputs_[index], operand.axes), DType::Float32);
    for (float& value : floats_of(values)) {
      if (operand.stored) value -= static_cast<float>(operand.stored->zero_point);
      if (const auto& rounding = sequence_.operand_roundings[index]) value = rounded(value, *rounding);
    }
    if (operand.repeat != AttentionOperand::Repeat::No) values = repeated(params_, index, values, inputs_);
    Shape sizes = values.shape();
    if (sizes.size() == 3) sizes.insert(sizes.begin(), 1);
    values = values.reshaped(sizes);
    if (index == kKey) values = transposed(values, Ints{0, 1, 3, 2});
    const PerAxis strides = broadcast_strides(values.shape(), 4);
    const std::int64_t group = sizes[1] == 0 ? 1 : std::max<std::int64_t>(shape_.heads / sizes[1], 1);
    return {values, {strides[0], strides[1], strides[2], strides[3], group}};
  }

  void attend(const Query& query, std::span<float> row, std::span<float> result, Tensor& output) const {
    if (!row.empty()) compute_scores(query, row);
    const float factor = compute_weights(row);
    multiply(row.data(), value_.at(query.batch, query.head), shape_.keys, shape_.value_features,
             shape_.value_features, op_.has_integer_weights(), result.data());
    for (std::int64_t at = shape_.output.at(query.batch, query.head, query.token); const float sum : result) {
      if (sequence_.output) {
        static_cast<std::uint8_t*>(output.data())[at] = static_cast<std::uint8_t>(
            static_cast<int>(rounded(sum * factor, *sequence_.output)) + params_.output->zero_point);
      } else {
        output.data<float>()[at] = sum * factor;
      }
      at += shape_.output.column;
    }
  }

  void compute_scores(const Query& query, std::span<float> scores) const {
    // If K has a single key, a mask may broadcast its score to several.
    const std::int64_t stored_keys = key_.values.shape()[3];
    multiply(query_.at(query.batch, query.head, query.token), key_.at(query.batch, query.head),
             shape_.features, std::min(stored_keys, shape_.keys), stored_keys, op_.has_integer_scores(),
             scores.data());
    if (stored_keys == 1) std::ranges::fill(scores.subspan(1), scores[0]);
    for (const ScoreStage& stage : sequence_.stages()) {
      for (std::int64_t key = 0; float& score : scores) {
        if (stage.mask) {
          score = masked(score, stage, query, key++);
        } else if (!stage.rounding) {
          score *= stage.factor;
        }
        if (stage.rounding) score = rounded(score, *stage.rounding);
      }
    }
    if (!params_.causal) return;
    const std::int64_t seen =
        std::clamp<std::int64_t>(query.token + sequence_.causal_offset + 1, 0, shape_.keys);
    std::ranges::fill(scores.subspan(seen), -std::numeric_limits<float>::infinity());
  }

  float masked(float score, const ScoreStage& stage, const Query& query, std::int64_t key) const {
    const ScoreStep& step = params_.steps[*stage.mask];
    const Strides& strides = shape_.masks[*stage.mask];
    const Tensor& mask = inputs_[kFirstStepInput + *stage.mask];
    const std::int64_t at = strides.at(query.batch, query.head, query.token) + key * strides.column;
    if (step.kind == ScoreStep::Kind::Add) return std::fma(score, stage.factor, mask.data<float>()[at]);
    const bool set = static_cast<const std::uint8_t*>(mask.data())[at] != 0;
    return set == (step.kind == ScoreStep::Kind::FillWhere) ? step.fill : score * stage.factor;
  }

  /// Turns scores into weights, and returns the factor by which their product with V must still be
  /// multiplied.
  float compute_weights(std::span<float> row) const {
    const float factor = sequence_.exponent_factor;
    float largest = std::numeric_limits<float>::lowest();
    float total = 0;
    // Each tile's terms are relative to the largest score up to its end.
    Floats largest_so_far;
    for (std::int64_t first = 0; first < shape_.keys; first += kKeysPerTile) {
      const std::span tile = row.subspan(first, std::min(kKeysPerTile, shape_.keys - first));
      const float before = largest;
      for (const float score : tile) largest = std::max(largest, score);
      float sum = 0;
      for (float& score : tile) sum += score = term(score - largest, factor);
      total = std::fma(total, term(before - largest, factor), sum);
      largest_so_far.push_back(largest);
    }

    const std::span roundings = sequence_.weight_roundings();
    if (!(total > 0) && (params_.zeroes_nan || shape_.has_no_keys || !roundings.empty())) {
      std::ranges::fill(row, 0.0F);
      return 0;
    }
    for (std::int64_t key = 0; float& weight : row) {
      const float correction = term(largest_so_far[key++ / kKeysPerTile] - largest, factor);
      if (roundings.empty()) {
        weight *= correction;
        continue;
      }
      StepRounding first = roundings[0];
      first.multiplier = correction * (first.multiplier / total);
      weight = rounded(weight, first);
      for (const StepRounding& rounding : roundings.subspan(1)) weight = rounded(weight, rounding);
    }
    return roundings.empty() ? sequence_.result_factor / total : sequence_.result_factor;
  }

  const FusedAttention& op_;
  const AttentionParams& params_;
  Inputs inputs_;
  AttentionShape shape_;
  AttentionSequence sequence_;
  Matrices query_;
  Matrices key_;
  Matrices value_;
};

}  // namespace

void FusedAttention::run(Inputs inputs, Outputs outputs) const { Call(*this, inputs).run(outputs[0]); }

}  // namespace blocq
