// Classifies a photo with an ImageNet model: classify MODEL PHOTO CLASSES
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <numeric>

#include "blocq/session.h"
#include "photo.h"

namespace {

constexpr int kSize = 224;
constexpr double kCrop = 0.875;
constexpr std::array<float, 3> kMean = {0.485F, 0.456F, 0.406F};
constexpr std::array<float, 3> kDeviation = {0.229F, 0.224F, 0.225F};

// From 0 to 1, over the square of `side` pixels whose corner is at (left, top).
float average(const Photo& photo, int channel, double left, double top, double side) {
  float sum = 0;
  float count = 0;
  for (auto y = static_cast<int>(top); y < top + side; ++y) {
    for (auto x = static_cast<int>(left); x < left + side; ++x) {
      sum += static_cast<float>(photo.pixels[(static_cast<std::size_t>(y) * photo.width + x) * 3 + channel]);
      ++count;
    }
  }
  return sum / count / 255;
}

// The photo's central square, scaled and normalized.
blocq::Tensor prepare(const Photo& photo) {
  const double side = kCrop * std::min(photo.width, photo.height);
  const double left = (photo.width - side) / 2;
  const double top = (photo.height - side) / 2;
  const double step = side / kSize;
  blocq::Tensor input(blocq::DType::Float32, {1, 3, kSize, kSize});
  auto* next = input.data<float>();
  for (int channel = 0; channel < 3; ++channel) {
    for (int y = 0; y < kSize; ++y) {
      for (int x = 0; x < kSize; ++x) {
        *next++ = (average(photo, channel, left + x * step, top + y * step, step) - kMean[channel]) /
                  kDeviation[channel];
      }
    }
  }
  return input;
}

std::vector<std::string> read_lines(const std::string& path) {
  std::ifstream file(path);
  if (!file) throw std::runtime_error("cannot open " + path);
  std::vector<std::string> lines;
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

void print_top_five(const blocq::Tensor& output, const std::vector<std::string>& classes) {
  if (output.type() != blocq::DType::Float32 || output.size() != std::ssize(classes)) {
    throw std::runtime_error("the model does not give one float32 score for each class");
  }
  const std::span<const float> logits = output.elements<float>();
  std::vector<std::size_t> ranking(logits.size());
  std::iota(ranking.begin(), ranking.end(), 0);
  std::ranges::sort(ranking, std::greater(), [&](std::size_t i) { return logits[i]; });
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - logits[ranking[0]]);
  ranking.resize(std::min<std::size_t>(ranking.size(), 5));
  for (const std::size_t i : ranking) {
    std::printf("%5.1f%%  %s\n", 100 * std::exp(logits[i] - logits[ranking[0]]) / total, classes[i].c_str());
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) {
    std::fputs("usage: classify MODEL PHOTO CLASSES\n", stderr);
    return 2;
  }
  try {
    const blocq::Session session(argv[1]);
    const blocq::Feeds feeds = {{session.inputs().at(0).name, prepare(read_photo(argv[2]))}};
    print_top_five(session.run(feeds).at(0), read_lines(argv[3]));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "classify: %s\n", error.what());
    return 1;
  }
  return 0;
}
