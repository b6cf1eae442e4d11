#include "ops/attention/rotary.h"

#include <algorithm>

#include "base/parallel.h"
#include "ir/registry.h"
#include "ir/traits.h"
#include "ops/fused/spec.h"
#include "ops/support/cast.h"
#include "ops/support/checks.h"
#include "ops/support/copy.h"
#include "ops/support/grain.h"
#include "ops/tensor/indices.h"
#include "simd/rotate.h"

namespace blocq {
namespace {

using Axes = RotaryLayout::Axes;
using Pairs = Rotation::Pairs;

/// Not expanded to ONNX's function body, which is right for one rank only. The data is [batch, heads, tokens,
/// head size] or [batch, tokens, heads x head size].
class RotaryEmbedding final : public Rotary {
 public:
  RotaryEmbedding(OpReader& reader, bool microsoft)
      : microsoft_(microsoft),
        interleaved_(reader.flag("interleaved", false)),
        heads_(reader.integer("num_heads", 0)),
        rotated_(reader.integer("rotary_embedding_dim", 0)) {
    if (!microsoft) return;
    // ONNX Runtime accepts these attributes and ignores them.
    reader.ignore("scale");
    reader.ignore("is_packed_batching");
  }

  Places places() const override { return microsoft_ ? Places{2, 3, 1} : Places{}; }

  std::vector<DType> result_types(InputTypes inputs) const override {
    const DType type = common_type(std::array{inputs[0], inputs[places().cosines], inputs[places().sines]});
    require_floating(type);
    if (type == DType::Float64) fail("float64 is not supported");
    if (const DType positions = type_at(inputs, places().positions); positions != DType::Undefined)
      require_index_type(positions);
    return {type};
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    layout(inputs);
    return {inputs[0].shape()};
  }

  std::optional<RotaryLayout> layout(Inputs inputs) const override {
    const Tensor& positions = inputs[places().positions];
    const Shape& table = inputs[places().cosines].shape();
    require_rank(inputs[places().cosines], positions.defined() ? 2 : 3, "cos_cache");
    if (inputs[places().sines].shape() != table)
      fail("sin_cache ", inputs[places().sines].shape(), " does not have the shape of cos_cache ", table);
    RotaryLayout layout = layout_of_data(inputs[0].shape(), table.back());
    if (table.back() < layout.rotation.count)
      fail("cos_cache ", table, " is too narrow for ", layout.rotation.count, " pairs");
    layout.rows = table[0];
    layout.row_length = table.back();
    const std::size_t token_axis = inputs[0].rank() == 3 ? 1 : 2;
    // ONNX Runtime takes a single position as that of the first token, and counts on from it.
    if (microsoft_ && positions.rank() < 2 && positions.size() == 1) {
      layout.position_steps.at(token_axis) = 1;
      return layout;
    }
    if (positions.defined()) require_rank(positions, 2, "position_ids");
    const Shape& given = positions.defined() ? positions.shape() : table;
    const std::int64_t tokens = layout.sizes.at(token_axis);
    if ((given[0] != 1 && given[0] != layout.sizes[0]) || (given[1] != 1 && given[1] != tokens)) {
      fail(positions.defined() ? "position_ids " : "cos_cache ", given, " does not fit a batch of ",
           layout.sizes[0], " with ", tokens, " tokens");
    }
    const PerAxis strides = broadcast_strides(given, std::ssize(given));
    layout.cosines[0] = strides[0];
    layout.cosines.at(token_axis) = strides[1];
    layout.sines = layout.cosines;
    return layout;
  }

 private:
  RotaryLayout layout_of_data(Shape shape, std::int64_t angles) const {
    if (shape.size() == 3) {
      const bool by_table = microsoft_ && heads_ == 0 && rotated_ == 0 && angles > 0;
      const std::int64_t heads = by_table ? shape[2] / (2 * angles) : heads_;
      if (heads < 1 || shape[2] % heads != 0)
        fail("attribute 'num_heads' is ", heads, ", but must divide the last axis of ", shape);
      shape = {shape[0], shape[1], heads, shape[2] / heads};
    }
    if (shape.size() != 4) fail("the input must have 3 or 4 axes, but has shape ", shape);
    const std::int64_t rotated = rotated_ == 0 ? shape[3] : rotated_;
    if (rotated < 0 || rotated > shape[3] || rotated % 2 != 0)
      fail("cannot rotate ", rotated, " elements of a head of ", shape[3], " in pairs");
    const PerAxis strides = strides_of(shape);
    return {{interleaved_ ? Pairs::Neighbours : Pairs::Halves, rotated / 2, shape[3]},
            {shape[0], shape[1], shape[2]},
            {strides[0], strides[1], strides[2]}};
  }

  bool microsoft_;
  bool interleaved_;
  std::int64_t heads_;
  std::int64_t rotated_;
};

std::unique_ptr<Op> read_fused_rotary(OpReader& reader) {
  return std::make_unique<FusedRotary>(
      FusedRotary::Params{reader.integer("count", -1), reader.flag("swaps", false)});
}

const OpRegistration kRegistration = {
    {"RotaryEmbedding", 3, 4,
     [](OpReader& reader) { return std::make_unique<RotaryEmbedding>(reader, false); }},
    {"RotaryEmbedding", 4, 4,
     [](OpReader& reader) { return std::make_unique<RotaryEmbedding>(reader, true); }, 1, kMicrosoftDomain},
    fused_definition("FusedRotary", 3, 3, read_fused_rotary),
};

Axes leading_strides(const Shape& shape) {
  const PerAxis strides = broadcast_strides(shape, 4);
  return {strides[0], strides[1], strides[2]};
}

}  // namespace

void Rotation::apply(const float* from, const float* cosines, const float* sines, float* to) const {
  if (pairs == Pairs::Spelled) {
    const std::int64_t rest = features - count;
    simd::rotate(from, from + count, cosines, sines, -1, rest, to);
    return simd::rotate(from + rest, from, cosines + rest, sines + rest, 1, count, to + rest);
  }
  if (pairs == Pairs::Halves) {
    simd::rotate(from, from + count, cosines, sines, -1, count, to);
    simd::rotate(from + count, from, cosines, sines, 1, count, to + count);
  }
  for (std::int64_t i = 0; pairs == Pairs::Neighbours && i < count; ++i) {
    to[2 * i] = cosines[i] * from[2 * i] - sines[i] * from[2 * i + 1];
    to[2 * i + 1] = sines[i] * from[2 * i] + cosines[i] * from[2 * i + 1];
  }
  std::copy(from + 2 * count, from + features, to + 2 * count);
}

void RotaryLayout::rotate(const float* from, const float* cosine_table, const float* sine_table,
                          const Tensor& positions, float* to) const {
  const auto rotate_heads = [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t line = begin; line < end; ++line) {
      for (Axes at = {line / sizes[1], line % sizes[1], 0}; at[2] < sizes[2]; ++at[2]) {
        const auto offset = [&](const Axes& by) { return at[0] * by[0] + at[1] * by[1] + at[2] * by[2]; };
        std::int64_t cosine = offset(cosines);
        std::int64_t sine = offset(sines);
        if (positions.defined()) {
          const std::int64_t position = position_at(positions, cosine, rows) + offset(position_steps);
          cosine = sine = normalize_index(position, rows) * row_length;
        }
        rotation.apply(from + offset(data), cosine_table + cosine, sine_table + sine,
                       to + (line * sizes[2] + at[2]) * rotation.features);
      }
    }
  };
  parallel_for(sizes[0] * sizes[1], grain_for(sizes[2] * rotation.features), rotate_heads);
}

void Rotary::run(Inputs inputs, Outputs outputs) const {
  run_in_float(DType::Float32, inputs, outputs, [&](Inputs in, Outputs out) {
    layout(in)->rotate(in[0].data<float>(), in[places().cosines].data<float>(),
                       in[places().sines].data<float>(), in[places().positions], out[0].data<float>());
  });
}

Traits Rotary::traits() const { return {.in_regions = InRegions::AsItIs, .keeps_rank = true}; }

FusedRotary::FusedRotary(Params params)
    : Rotary(fused_spec("FusedRotary", {{"count", params.count}, {"swaps", std::int64_t{params.swaps}}})),
      params_(params) {}

std::vector<DType> FusedRotary::result_types(InputTypes inputs) const {
  require_type(common_type(inputs), DType::Float32, "each input");
  return {DType::Float32};
}

std::vector<Shape> FusedRotary::result_shapes(Inputs inputs) const {
  require_rank(inputs[0], 4);
  Shape shape = inputs[0].shape();
  if (params_.swaps) std::swap(shape[1], shape[2]);
  shape = broadcast_shapes(broadcast_shapes(shape, inputs[1].shape()), inputs[2].shape());
  if (shape.size() != 4) fail("the sines and cosines must have at most 4 axes");
  return {shape};
}

std::optional<RotaryLayout> FusedRotary::layout(Inputs inputs) const {
  const Shape shape = result_shapes(inputs)[0];
  const auto is_wide = [&](const Tensor& input) {
    return input.rank() > 0 && input.shape().back() == shape[3];
  };
  if (!std::ranges::all_of(inputs, is_wide)) return std::nullopt;
  RotaryLayout layout{
      {Pairs::Spelled, params_.count < 0 ? shape[3] / 2 : std::min(params_.count, shape[3]), shape[3]},
      {shape[0], shape[1], shape[2]},
      leading_strides(inputs[0].shape()),
      leading_strides(inputs[1].shape()),
      leading_strides(inputs[2].shape())};
  if (params_.swaps) std::swap(layout.data[1], layout.data[2]);
  return layout;
}

void FusedRotary::run(Inputs inputs, Outputs outputs) const {
  const std::int64_t features = outputs[0].shape()[3];
  std::vector<Tensor> wide(inputs.begin(), inputs.end());
  for (Tensor& input : wide) {
    const Shape shape = broadcast_shapes(input.shape(), {features});
    if (shape == input.shape()) continue;
    const Tensor narrow = std::exchange(input, Tensor(DType::Float32, shape));
    broadcast_into(narrow, input);
  }
  RotaryLayout rows = *layout(wide);
  // The model slices the data before it is broadcast, so a single feature falls wholly into one of the two
  // slices.
  if (inputs[0].shape()[3] == 1) rows.rotation.count = params_.count > 0 ? features : 0;
  rows.rotate(wide[0].data<float>(), wide[1].data<float>(), wide[2].data<float>(), {},
              outputs[0].data<float>());
}

}  // namespace blocq
