#include <algorithm>

#include "integration/problem.h"

namespace blocq::test {
namespace {

Shape spatial(const Shape& shape) { return {shape.begin() + 2, shape.end()}; }

/// The input pixel that a tap takes to an output pixel, or -1. All three are row-major indices.
std::int64_t source_pixel(const ConvProblem& problem, const Shape& outputs, std::int64_t output,
                          std::int64_t tap) {
  std::int64_t pixel = 0;
  std::int64_t step = 1;
  for (std::size_t axis = outputs.size(); axis-- > 0;) {
    const std::int64_t size = problem.data_shape[2 + axis];
    const std::int64_t stride = problem.window.strides[axis];
    const std::int64_t shift =
        tap % problem.weight_shape[2 + axis] * problem.window.dilations[axis] - problem.window.pads[axis];
    const std::int64_t place = output % outputs[axis];
    if (problem.transposed && (place - shift) % stride != 0) return -1;
    const std::int64_t source = problem.transposed ? (place - shift) / stride : place * stride + shift;
    if (source < 0 || source >= size) return -1;
    pixel += source * step;
    step *= size;
    output /= outputs[axis];
    tap /= problem.weight_shape[2 + axis];
  }
  return pixel;
}

void draw_channels(ConvProblem& problem, Random& random) {
  const auto kind = random.between(0, 5);
  const auto wide = [&] { return random.pick<std::int64_t>({1, 3, 16, 32, 64, random.between(1, 80)}); };
  const auto narrow = [&] { return random.pick<std::int64_t>({1, 2, 4, 6, 8, 16, random.between(1, 20)}); };
  problem.groups = kind == 0 ? wide() : kind == 1 ? random.between(2, 5) : 1;
  const std::int64_t in = kind == 0 ? 1 : kind == 1 ? narrow() : wide();
  const std::int64_t out = kind == 0 ? random.pick({1, 1, 1, 2}) : kind == 1 ? narrow() : wide();
  problem.data_shape = {random.pick({1, 1, 1, 2, 3}), in * problem.groups};
  problem.weight_shape = {out * problem.groups, in};
}

void draw_window(ConvProblem& problem, Random& random) {
  const std::int64_t rank = random.pick({1, 2, 2, 2, 3});
  // Half are the square windows of real networks, which have kernels of their own.
  const bool usual = random.one_in(2);
  const std::int64_t usual_kernel = random.pick({1, 1, 3, 3, 3, 5, 7});
  const std::int64_t usual_stride = random.pick({1, 1, 2});
  Window& window = problem.window;
  window.pads.resize(2 * rank);
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    problem.data_shape.push_back(random.between(1, rank == 1 ? 70 : rank == 2 ? 15 : 5));
    problem.weight_shape.push_back(usual ? usual_kernel : random.between(1, rank == 1 ? 9 : 4));
    window.strides.push_back(usual ? usual_stride : random.pick({1, 1, 2, 3, 4}));
    window.dilations.push_back(usual ? 1 : random.pick({1, 1, 2, 3}));
    for (const std::int64_t side : {axis, axis + rank}) {
      window.pads[side] = usual ? usual_kernel / 2 : random.pick({0, 0, 1, 1, 2, 5});
    }
    if (problem.transposed) window.output_padding.push_back(random.between(0, window.strides[axis] - 1));
  }
}

}  // namespace

ConvProblem ConvProblem::square(std::int64_t in_channels, std::int64_t out_channels, std::int64_t pixels,
                                std::int64_t kernel, std::int64_t stride, std::int64_t groups) {
  ConvProblem problem;
  problem.data_shape = {1, in_channels, pixels, pixels};
  problem.weight_shape = {out_channels, in_channels / groups, kernel, kernel};
  problem.window = {.strides = {stride, stride}, .dilations = {1, 1}, .pads = Ints(4, kernel / 2)};
  problem.groups = groups;
  return problem;
}

ConvProblem ConvProblem::random(Random& random) {
  constexpr std::int64_t kMaxMacs = 2'000'000;
  while (true) {
    ConvProblem problem;
    problem.transposed = random.one_in(5);
    draw_channels(problem, random);
    draw_window(problem, random);
    const Shape pixels = problem.output_pixels();
    if (std::ranges::min(pixels) < 1) continue;
    const std::int64_t rows = problem.data_shape[0] * element_count(pixels);
    if (rows * element_count(problem.weight_shape) > kMaxMacs || rows * problem.channels() > 30'000) continue;
    problem.draw_all(random);
    return problem;
  }
}

OpPtr ConvProblem::op() const {
  return std::make_shared<FusedConv>(ConvParams{common, window, groups, transposed});
}

Shape ConvProblem::channel_operand_shape() const {
  Shape shape(weight_shape.size() - 1, 1);
  shape[0] = channels();
  return shape;
}

Shape ConvProblem::output_pixels() const {
  Shape pixels = spatial(data_shape);
  for (std::size_t axis = 0; axis < pixels.size(); ++axis) {
    const std::int64_t reach = (weight_shape[2 + axis] - 1) * window.dilations[axis] + 1;
    const std::int64_t pads = window.pads[axis] + window.pads[axis + pixels.size()];
    const std::int64_t stride = window.strides[axis];
    pixels[axis] = transposed ? (pixels[axis] - 1) * stride + reach + window.output_padding[axis] - pads
                              : (pixels[axis] + pads - reach + stride) / stride;
  }
  return pixels;
}

Sums ConvProblem::sums() const {
  const Shape pixels = output_pixels();
  const std::int64_t outputs = element_count(pixels);
  const std::int64_t sources = element_count(spatial(data_shape));
  const std::int64_t taps = element_count(spatial(weight_shape));
  const std::int64_t depth = weight_shape[1];
  const Centred data = centred(kData, kDataZeroPoint, sources);
  const Centred weight = centred(kWeight, kWeightZeroPoint, depth * taps);

  Sums sums{{data_shape[0], channels()}, {}, {}, outputs};
  sums.shape.insert(sums.shape.end(), pixels.begin(), pixels.end());
  sums.values.resize(element_count(sums.shape));
  sums.magnitudes = sums.values;
  const std::int64_t columns = channels();
  const std::int64_t width = columns / groups;
  for (std::int64_t pair = 0; pair < outputs * taps; ++pair) {
    const std::int64_t output = pair / taps;
    const std::int64_t tap = pair % taps;
    const std::int64_t source = source_pixel(*this, pixels, output, tap);
    for (std::int64_t plane = 0; source >= 0 && plane < data_shape[0] * groups; ++plane) {
      const Line pixel{data, plane * depth * sources + source, sources};
      const std::int64_t first = plane % groups * width;
      const std::int64_t image = plane / groups;
      for (std::int64_t channel = first; channel < first + width; ++channel) {
        add_products(sums, (image * columns + channel) * outputs + output, pixel,
                     {weight, channel * depth * taps + tap, taps}, depth);
      }
    }
  }
  return sums;
}

}  // namespace blocq::test
