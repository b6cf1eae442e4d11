#include "ops/recurrent/recurrence.h"

#include <array>

#include "ir/traits.h"
#include "ops/fused/depth.h"
#include "ops/fused/spec.h"
#include "ops/recurrent/portable.h"
#include "ops/support/checks.h"

namespace blocq {

Recurrence::Recurrence(OpReader& reader)
    : params_(
          RecurrentParams::read(reader, static_cast<Cell>(reader.choice("cell", {"RNN", "GRU", "LSTM"})))),
      size_(reader.required<std::int64_t>("hidden_size")) {
  if (size_ < 1 || size_ > kAlwaysSafeDepth)
    fail("hidden_size ", size_, " is not from 1 to ", kAlwaysSafeDepth);
}

OpPtr Recurrence::of_layer(const OpSpec& spec, Cell cell, std::int64_t size) {
  Attributes attributes = spec.attributes;
  attributes.set("cell", std::string(cell == Cell::Rnn ? "RNN" : cell == Cell::Gru ? "GRU" : "LSTM"));
  attributes.set("hidden_size", size);
  return make_op(fused_spec("Recurrence", std::move(attributes), spec.output_count));
}

Packing Recurrence::packing(DType type) const {
  return {Layout::parse(type == DType::Int8 ? "DNC16n4c" : "DNC16n", "DCN"),
          {params_.directions(), size_, params_.gates() * size_}};
}

std::vector<DType> Recurrence::result_types(InputTypes inputs) const {
  const bool quantized = inputs[kWeights] == DType::Int8;
  std::array<DType, kResetBias + 1> expected;
  expected.fill(DType::Float32);
  expected[kLengths] = DType::Int64;
  if (quantized) expected[kWeights] = expected[kZeroPoints] = DType::Int8;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] != DType::Undefined) require_type(inputs[i], expected.at(i), str("input ", i));
  }
  const auto has = [&](std::size_t index) { return type_at(inputs, index) != DType::Undefined; };
  if (has(kScales) != quantized || has(kZeroPoints) != quantized)
    fail("it must have scales and zero points if and only if R is int8");
  if (quantized && params_.cell != Cell::Lstm) fail("only an LSTM may be quantized");
  if (has(kResetBias) != params_.linear_before_reset)
    fail("it must have a reset bias if and only if linear_before_reset is set");
  return Op::result_types(inputs);
}

std::vector<Shape> Recurrence::result_shapes(Inputs inputs) const {
  require_rank(inputs[kSequence], 3, "X");
  const Shape& projected = inputs[kSequence].shape();
  const RecurrentSizes all = sizes(projected);
  const std::int64_t directions = params_.directions();
  require_shape(inputs[kSequence], {projected[0], projected[1], directions * all.width},
                "the projection of X");
  const Packing packed = packing(inputs[kWeights].type());
  require_shape(inputs[kWeights], packed.layout.stored_shape(packed.logical_shape), "the packed R");
  require_shape(inputs[kScales], {directions, all.width}, "R_scale");
  require_shape(inputs[kZeroPoints], {directions, all.width}, "R_zero_point");
  require_shape(inputs[kResetBias], {directions, size_}, "the reset bias");
  return recurrent_shapes(params_, all, inputs, spec().output_count);
}

ShapeFacts Recurrence::result_facts(const InputFacts& /*inputs*/, std::size_t output) const {
  return ShapeFacts::of_rank(output == 0 ? 4 : 3);
}

std::int64_t Recurrence::macs(Inputs inputs) const {
  return checked_multiply(inputs[kSequence].size(), size_);
}

void Recurrence::run(Inputs inputs, Outputs outputs) const {
  const Packing packed = packing(inputs[kWeights].type());
  const Tensor values = crop(unpack(inputs[kWeights], packed), packed.logical_shape);
  sweep_plainly(params_, inputs[kSequence], {values, true, inputs[kScales], inputs[kZeroPoints]},
                inputs[kResetBias], inputs, outputs);
}

namespace {

const OpRegistration kRegistration = {
    fused_definition("Recurrence", 2, Recurrence::kResetBias + 1, construct<Recurrence>, 3)};

}  // namespace
}  // namespace blocq
