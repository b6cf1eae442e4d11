#include <algorithm>
#include <array>
#include <cmath>

#include "base/dtype.h"
#include "base/parallel.h"
#include "ir/registry.h"
#include "ops/support/cast.h"
#include "ops/support/checks.h"

namespace blocq {
namespace {

struct Box {
  std::array<float, 2> low;
  std::array<float, 2> high;

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }
};

float intersection_over_union(const Box& a, const Box& b) {
  const auto overlap = [&](std::size_t axis) {
    return std::max(std::min(a.high[axis], b.high[axis]) - std::max(a.low[axis], b.low[axis]), 0.0F);
  };
  const float shared = overlap(0) * overlap(1);
  return shared > 0 ? shared / (a.area() + b.area() - shared) : 0;
}

class NonMaxSuppression final : public DynamicOp {
 public:
  explicit NonMaxSuppression(OpReader& reader) : centred_(reader.flag("center_point_box", false)) {}

  std::vector<DType> result_types(InputTypes inputs) const override {
    require_floating(inputs[kBoxes], "the boxes");
    require_floating(inputs[kScores], "the scores");
    require_indices(type_at(inputs, kMostPerClass), "the number of boxes per class");
    return {DType::Int64};
  }

  std::vector<Tensor> evaluate(Inputs inputs) const override {
    require_rank(inputs[kScores], 3, "the scores");
    const Shape& shape = inputs[kScores].shape();
    if (inputs[kBoxes].shape() != Shape{shape[0], shape[2], 4}) {
      fail("the boxes ", inputs[kBoxes].shape(), " do not fit the scores ", shape);
    }
    const Tensor boxes = cast(inputs[kBoxes], DType::Float32);
    const Tensor scores = cast(inputs[kScores], DType::Float32);
    std::vector<Ints> kept(scores.size() == 0 ? 0 : shape[0] * shape[1]);
    parallel_for(std::ssize(kept), 1, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t list = begin; list < end; ++list) {
        const std::span list_scores(scores.data<float>() + list * shape[2], shape[2]);
        kept[list] = select(boxes.data<float>() + list / shape[1] * shape[2] * 4, list_scores, inputs);
      }
    });
    Ints selected;
    for (std::int64_t list = 0; list < std::ssize(kept); ++list) {
      for (const std::int64_t box : kept[list])
        selected.insert(selected.end(), {list / shape[1], list % shape[1], box});
    }
    return {make_tensor({std::ssize(selected) / 3, 3}, selected)};
  }

 private:
  enum Input : std::uint8_t { kBoxes, kScores, kMostPerClass, kOverlapThreshold, kScoreThreshold };

  Box box_at(const float* v) const {
    if (centred_) return {{v[0] - v[2] / 2, v[1] - v[3] / 2}, {v[0] + v[2] / 2, v[1] + v[3] / 2}};
    return {{std::min(v[0], v[2]), std::min(v[1], v[3])}, {std::max(v[0], v[2]), std::max(v[1], v[3])}};
  }

  Ints select(const float* boxes, std::span<const float> scores, Inputs inputs) const {
    const std::int64_t most = inputs[kMostPerClass].size() > 0 ? integer_at(inputs[kMostPerClass]) : 0;
    const double overlap = inputs[kOverlapThreshold].size() > 0 ? number_at(inputs[kOverlapThreshold]) : 0;
    const bool filtered = inputs[kScoreThreshold].size() > 0;
    const double threshold = filtered ? number_at(inputs[kScoreThreshold]) : 0;
    Ints candidates;
    for (std::int64_t i = 0; i < std::ssize(scores); ++i) {
      if (filtered ? scores[i] > threshold : !std::isnan(scores[i])) candidates.push_back(i);
    }
    std::ranges::stable_sort(candidates,
                             [&](std::int64_t a, std::int64_t b) { return scores[a] > scores[b]; });
    Ints kept;
    for (const std::int64_t candidate : candidates) {
      if (std::ssize(kept) >= most) break;
      const Box box = box_at(boxes + candidate * 4);
      const auto covers = [&](std::int64_t other) {
        return intersection_over_union(box, box_at(boxes + other * 4)) > overlap;
      };
      if (std::ranges::none_of(kept, covers)) kept.push_back(candidate);
    }
    return kept;
  }

  bool centred_;
};

const OpRegistration kRegistration = {{"NonMaxSuppression", 2, 5, construct<NonMaxSuppression>}};

}  // namespace
}  // namespace blocq
