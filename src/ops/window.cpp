#include "ops/window.h"

#include <algorithm>
#include <array>

#include "base/limits.h"
#include "base/memory.h"

namespace blocq {
namespace {

// Small enough that its product with any dimension fits in 63 bits.
constexpr std::int64_t kMaxAttribute = std::int64_t{1} << 27;
constexpr std::array<const char*, 4> kAutoPadNames = {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"};

void check_range(std::string_view name, const Ints& values, std::int64_t lowest, std::int64_t highest) {
  for (const std::int64_t value : values) {
    if (value < lowest || value > highest) {
      fail("attribute ", quote(name), " is ", values, ", but each value must be from ", lowest, " to ",
           highest);
    }
  }
}

Ints read_list(OpReader& reader, std::string_view name, std::int64_t lowest) {
  Ints values = reader.integers(name);
  check_range(name, values, lowest, kMaxAttribute);
  return values;
}

Shape list_or(std::string_view name, const Ints& values, std::size_t count, std::int64_t otherwise) {
  if (values.empty()) return Shape(count, otherwise);
  if (values.size() != count) {
    fail("attribute ", quote(name), " has ", values.size(), " values, but the input calls for ", count);
  }
  check_range(name, values, otherwise, kMaxAttribute);
  return values;
}

/// All but the output shape and automatic padding.
Geometry explicit_geometry(const Window& window, const Shape& input, const Shape& kernel) {
  const std::size_t rank = input.size();
  if (kernel.size() != rank)
    fail("the kernel ", kernel, " does not have the input's ", rank, " spatial axes");
  if (!window.kernel_shape.empty() && window.kernel_shape != kernel) {
    fail("attribute 'kernel_shape' is ", window.kernel_shape, ", but the weight's kernel is ", kernel);
  }
  for (std::size_t axis = 0; axis < rank; ++axis) {
    if (kernel[axis] < 1) fail("the kernel ", kernel, " is empty");
    if (std::max(input[axis], kernel[axis]) > limits::kMaxElements) fail("a spatial axis is too long");
  }
  // As in other engines, auto_pad overrides pads.
  const Shape pads =
      list_or("pads", window.auto_pad == Window::AutoPad::NotSet ? window.pads : Ints{}, 2 * rank, 0);
  const auto middle = pads.begin() + static_cast<std::ptrdiff_t>(rank);
  return {.input = input,
          .output = Shape(rank),
          .kernel = kernel,
          .strides = list_or("strides", window.strides, rank, 1),
          .dilations = list_or("dilations", window.dilations, rank, 1),
          .pads_begin = Shape(pads.begin(), middle),
          .pads_end = Shape(middle, pads.end())};
}

std::int64_t reach(const Geometry& geometry, std::size_t axis) {
  return (geometry.kernel[axis] - 1) * geometry.dilations[axis] + 1;
}

bool is_same(Window::AutoPad mode) {
  return mode == Window::AutoPad::SameUpper || mode == Window::AutoPad::SameLower;
}

std::int64_t leading_share(std::int64_t total, Window::AutoPad mode) {
  return mode == Window::AutoPad::SameUpper ? total / 2 : total - total / 2;
}

}  // namespace

Window Window::read(OpReader& reader) {
  Window window;
  window.kernel_shape = read_list(reader, "kernel_shape", 1);
  window.strides = read_list(reader, "strides", 1);
  window.dilations = read_list(reader, "dilations", 1);
  window.pads = read_list(reader, "pads", 0);
  // Some exporters write an empty string for the default.
  if (const auto* mode = reader.find<std::string>("auto_pad"); mode && !mode->empty()) {
    window.auto_pad = static_cast<AutoPad>(
        reader.choice("auto_pad", {kAutoPadNames[0], kAutoPadNames[1], kAutoPadNames[2], kAutoPadNames[3]}));
  }
  window.ceil_mode = reader.flag("ceil_mode", false);
  window.output_padding = read_list(reader, "output_padding", 0);
  window.output_shape = read_list(reader, "output_shape", 0);
  return window;
}

void Window::write(Attributes& attributes) const {
  const auto write_list = [&](const char* name, const Ints& values) {
    if (!values.empty()) attributes.set(name, values);
  };
  write_list("kernel_shape", kernel_shape);
  write_list("strides", strides);
  write_list("dilations", dilations);
  write_list("pads", pads);
  if (auto_pad != AutoPad::NotSet) {
    attributes.set("auto_pad", std::string(kAutoPadNames.at(static_cast<std::size_t>(auto_pad))));
  }
  if (ceil_mode) attributes.set("ceil_mode", std::int64_t{1});
  write_list("output_padding", output_padding);
  write_list("output_shape", output_shape);
}

Geometry Window::resolve(const Shape& input, const Shape& kernel, Oversized oversized) const {
  if (!output_padding.empty() || !output_shape.empty()) {
    fail("attributes 'output_padding' and 'output_shape' are for transposed convolutions only");
  }
  Geometry geometry = explicit_geometry(*this, input, kernel);
  for (std::size_t axis = 0; axis < input.size(); ++axis) {
    const std::int64_t stride = geometry.strides[axis];
    std::int64_t& before = geometry.pads_begin[axis];
    std::int64_t& after = geometry.pads_end[axis];
    std::int64_t& output = geometry.output[axis];
    if (is_same(auto_pad)) {
      output = divide_up(input[axis], stride);
      const auto total =
          std::max<std::int64_t>(0, (output - 1) * stride + reach(geometry, axis) - input[axis]);
      before = leading_share(total, auto_pad);
      after = total - before;
      continue;
    }
    const std::int64_t room = input[axis] + before + after - reach(geometry, axis);
    output = (ceil_mode && room > 0 ? divide_up(room, stride) : room / stride) + 1;
    if (output < 0 || (room < 0 && (oversized == Oversized::Refused || input[axis] == 0))) {
      fail("the window spans ", reach(geometry, axis), " elements on spatial axis ", axis,
           ", but the padded input has only ", input[axis] + before + after);
    }
    // ONNX drops a last window that would start in the trailing padding.
    if (ceil_mode && (output - 1) * stride >= input[axis] + before) --output;
  }
  return geometry;
}

Geometry Window::resolve_transposed(const Shape& input, const Shape& kernel) const {
  Geometry geometry = explicit_geometry(*this, input, kernel);
  const std::size_t rank = input.size();
  const Shape extra = list_or("output_padding", output_padding, rank, 0);
  // Some exporters put the batch and the channels in front.
  const Ints spatial =
      output_shape.size() == rank + 2 ? Ints(output_shape.begin() + 2, output_shape.end()) : output_shape;
  const Shape wanted = list_or("output_shape", spatial, rank, 0);
  for (std::size_t axis = 0; axis < rank; ++axis) {
    const std::int64_t full = (input[axis] - 1) * geometry.strides[axis] + reach(geometry, axis);
    std::int64_t& before = geometry.pads_begin[axis];
    std::int64_t& output = geometry.output[axis];
    if (!output_shape.empty() || is_same(auto_pad)) {
      output = output_shape.empty() ? input[axis] * geometry.strides[axis] : wanted[axis];
      before = leading_share(std::max<std::int64_t>(0, full + extra[axis] - output), auto_pad);
    } else {
      output = full + extra[axis] - before - geometry.pads_end[axis];
      if (output < 0) fail("the padding is larger than the output on spatial axis ", axis);
    }
    geometry.pads_end[axis] = full - before - output;
  }
  return geometry;
}

}  // namespace blocq
