#include <algorithm>

#include "base/dtype.h"
#include "ops/control/body.h"
#include "ops/control/iteration.h"
#include "ops/support/checks.h"

namespace blocq {
namespace {

Ints one_each(OpReader& reader, std::string_view name, std::size_t count) {
  Ints values = reader.integers(name, Ints(count, 0));
  if (values.size() != count) fail("attribute ", quote(name), " has ", values.size(), " values, not ", count);
  return values;
}

// Inputs: states, then scan inputs. The body takes the states and a slice of each scan input, and yields the
// states and a slice of each scan output. In opset 8, sequence lengths come first and every tensor has a
// batch axis.
class Scan final : public ControlFlow {
 public:
  explicit Scan(OpReader& reader) : body_(reader, "body"), batched_(reader.opset() < 9) {
    const std::size_t arguments = body_.own_inputs(body_.graph().inputs.size());
    const auto scanned = static_cast<std::size_t>(reader.required<std::int64_t>("num_scan_inputs"));
    if (scanned == 0 || scanned > arguments) fail("num_scan_inputs must be from 1 to ", arguments);
    states_ = arguments - scanned;
    const std::size_t results = std::max(body_.graph().outputs.size(), states_) - states_;
    input_reversed_ = one_each(reader, batched_ ? "directions" : "scan_input_directions", scanned);
    input_axes_ = batched_ ? Ints(scanned, 0) : one_each(reader, "scan_input_axes", scanned);
    output_reversed_ = batched_ ? Ints(results, 0) : one_each(reader, "scan_output_directions", results);
    output_axes_ = batched_ ? Ints(results, 0) : one_each(reader, "scan_output_axes", results);
  }

  std::vector<DType> result_types(InputTypes inputs) const override {
    InputTypes own = inputs.first(body_.own_inputs(inputs.size()));
    if (batched_ && !own.empty()) {
      require_indices(own[0], "sequence_lens");
      own = own.subspan(1);
    }
    if (own.size() != states_ + input_axes_.size()) fail("its inputs do not match those of its body");
    std::vector<DType> types = body_.result_types({own.begin(), own.end()}, inputs);
    check_carried(own.first(states_), types);
    return types;
  }

  std::vector<Tensor> evaluate_with(Inputs inputs, BodyRunner run_body) const override {
    const std::vector<Tensor> own = own_inputs(inputs);
    std::vector<Tensor> outputs =
        batched_ ? scan_each(own, inputs, run_body) : scan(own, common_length(own), inputs, run_body);
    outputs.resize(spec().output_count);
    return outputs;
  }

  std::vector<Tensor> first_body_inputs(Inputs inputs) const override {
    const auto drop_axis = [](Tensor& tensor, std::int64_t axis) {
      if (tensor.defined()) tensor = placeholder(tensor.type(), without_axis(tensor.shape(), axis));
    };
    std::vector<Tensor> own = own_inputs(inputs);
    for (std::size_t i = 0; i < own.size(); ++i) {
      if (batched_) drop_axis(own[i], 0);
      if (i >= states_) drop_axis(own[i], input_axes_[i - states_]);
    }
    return body_.with_captures(std::move(own), inputs);
  }

 private:
  /// The states and the scan inputs.
  std::vector<Tensor> own_inputs(Inputs inputs) const {
    return {inputs.begin() + (batched_ ? 1 : 0),
            inputs.end() - static_cast<std::ptrdiff_t>(body_.captures())};
  }

  std::int64_t common_length(const std::vector<Tensor>& own) const {
    std::int64_t length = 0;
    for (std::size_t i = 0; i < input_axes_.size(); ++i) {
      const Tensor& input = own[states_ + i];
      const std::int64_t size = input.shape()[normalize_axis(input_axes_[i], input.rank())];
      if (i > 0 && size != length) fail("its scan inputs differ in length: ", length, " and ", size);
      length = size;
    }
    return length;
  }

  // Runs `length` steps, and pads the scan outputs with zeros to the inputs' length.
  std::vector<Tensor> scan(const std::vector<Tensor>& own, std::int64_t length, Inputs inputs,
                           BodyRunner run_body) const {
    const std::int64_t padded_length = common_length(own);
    if (length < 0 || length > padded_length)
      fail("sequence length ", length, " is not from 0 to ", padded_length);
    std::vector<Tensor> arguments = own;
    ScanOutputs scans(output_axes_.size());
    for (std::int64_t step = 0; step < length; ++step) {
      for (std::size_t i = 0; i < input_axes_.size(); ++i)
        arguments[states_ + i] =
            take(own[states_ + i], input_axes_[i], input_reversed_[i] != 0 ? length - 1 - step : step);
      std::vector<Tensor> results = body_.run(arguments, inputs, run_body);
      for (std::size_t i = 0; i < states_; ++i) arguments[i] = std::move(results[i]);
      scans.append(std::span(results).subspan(states_, output_axes_.size()));
    }
    std::vector<Tensor> outputs = std::move(arguments);
    outputs.resize(states_);
    for (std::size_t i = 0; i < scans.iterations.size(); ++i) {
      std::vector<Tensor>& slices = scans.iterations[i];
      if (output_reversed_[i] != 0) std::ranges::reverse(slices);
      if (length > 0) slices.resize(padded_length, Tensor::zeros(slices[0].type(), slices[0].shape()));
      outputs.push_back(slices.empty()
                            ? body_.empty_stack(states_ + i, output_axes_[i], first_body_inputs(inputs))
                            : stack(slices, output_axes_[i]));
    }
    return outputs;
  }

  std::vector<Tensor> scan_each(const std::vector<Tensor>& own, Inputs inputs, BodyRunner run_body) const {
    for (const Tensor& input : own) {
      require_min_rank(input, 1, "each input");
      if (input.shape()[0] != own[0].shape()[0]) fail("its inputs differ in batch size");
    }
    const std::int64_t batch = own[0].shape()[0];
    if (batch == 0) fail("an empty batch is not supported before opset 9");
    std::vector<std::vector<Tensor>> per_output(body_.graph().outputs.size());
    for (std::int64_t item = 0; item < batch; ++item) {
      std::vector<Tensor> parts;
      parts.reserve(own.size());
      for (const Tensor& input : own) parts.push_back(take(input, 0, item));
      const std::vector<Tensor> results =
          scan(parts, inputs.has(0) ? integer_at(inputs[0], item) : common_length(parts), inputs, run_body);
      for (std::size_t i = 0; i < results.size(); ++i) per_output[i].push_back(results[i]);
    }
    std::vector<Tensor> outputs;
    outputs.reserve(per_output.size());
    for (const std::vector<Tensor>& items : per_output) outputs.push_back(stack(items, 0));
    return outputs;
  }

  Body body_;
  bool batched_;
  std::size_t states_ = 0;
  Ints input_reversed_;
  Ints input_axes_;
  Ints output_reversed_;
  Ints output_axes_;
};

const OpRegistration kRegistration = {{"Scan", 0, kVariadic, construct<Scan>, kVariadic}};

}  // namespace
}  // namespace blocq
