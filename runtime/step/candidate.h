#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "layout/layout.h"
#include "ops/fused/contraction.h"
#include "runtime/step/step.h"

namespace blocq {

/// A conv or dense as the layout pass knows it, before there are shapes of data.
struct WeightRequest {
  const Contraction& op;
  DType type;
  const Shape& logical_shape;
};

/// One way to compute a conv, dense or matmul exactly. Its answers depend on the request alone, never on
/// timing.
class Candidate {
 public:
  virtual ~Candidate() = default;

  /// By which a test forces it, such as "blocq:direct:avx2".
  virtual std::string name() const = 0;
  /// Candidates of one family compete by cost. Families take turns in the order of the list.
  virtual std::string_view family() const = 0;
  virtual bool runs_on(const Target& target) const = 0;

  /// On one thread. Empty if it does not take the layer. Where the answer is above `to_beat` in any case, it
  /// need not be exact.
  virtual std::optional<double> cycles(const StepRequest& request, double to_beat) const = 0;
  /// For a layer that it takes. Null if the weights, once packed, do not prove it exact.
  virtual std::unique_ptr<Step> make_step(const StepRequest& request) const = 0;
  /// The layout that it reads, or derives its own form from. Empty if it takes no such layer.
  virtual std::optional<Layout> weight_layout(const WeightRequest& weight, const Target& target) const = 0;
};

}  // namespace blocq
