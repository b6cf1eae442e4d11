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

  /// The letters of the weight's axes in a layout string.
  std::string axes() const {
    return logical_shape.size() == 2 ? std::string(kDenseAxes) : conv_axes(logical_shape.size() - 2);
  }
};

/// One way to compute a conv, dense, matmul or attention. Its answers depend on the request alone, never on
/// timing.
class Candidate {
 public:
  virtual ~Candidate() = default;

  /// The name by which a test forces this candidate, such as "blocq:direct:avx2".
  virtual std::string name() const = 0;
  /// Candidates of one family compete by cost. Families take turns in the order of the list.
  virtual std::string family() const { return name(); }
  virtual bool runs_on(const Target& /*target*/) const { return true; }
  /// The type of 8-bit data that it needs. Empty if it multiplies only floats, or takes either.
  virtual std::optional<DType> data_type(const Target& /*target*/) const { return std::nullopt; }
  /// The layout in which to store the weight, for this kernel to read or to derive its form from. Empty if it
  /// takes no such layer.
  virtual std::optional<Layout> weight_layout(const WeightRequest& /*weight*/,
                                              const Target& /*target*/) const {
    return std::nullopt;
  }

  /// The estimated time on one thread, or empty if it does not take the layer. A candidate that is alone in
  /// its family may answer 0. `to_beat` is the family's best so far: a candidate that cannot beat it may stop
  /// at any figure above it.
  virtual std::optional<double> cycles(const StepRequest& request, double to_beat) const = 0;
  /// Only for a layer that cycles() took. Null if the kernel turns out not to suit, as when the packed
  /// weights could overflow its sums. The next best candidate is then asked.
  virtual std::unique_ptr<Step> make_step(const StepRequest& request) const = 0;
  /// Derives the form of the weight that make_step() would, if that serves data of any size. The request has
  /// no outputs.
  virtual void pack(const StepRequest& /*request*/) const {}
};

}  // namespace blocq
