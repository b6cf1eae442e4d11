#pragma once

#include <memory>
#include <span>
#include <string>

#include "ir/graph.h"
#include "partition/kernel_selector.h"
#include "runtime/step/candidate.h"

namespace blocq {

/// Every way to compute a conv, dense, matmul or attention in a region, in the order in which they are asked.
/// The last is the fallback, which takes any layer.
std::span<const std::unique_ptr<Candidate>> all_candidates();

struct Binding {
  std::unique_ptr<Step> step;
  bool on_fallback = false;
};

/// The candidates that one model may use.
class Candidates final : public KernelSelector {
 public:
  /// With `forced`, only those of that name or family, and the fallback.
  Candidates(const Target& target, const Options& options, const Graph& model,
             const std::string& forced = {});

  /// The cheapest step of the first family that takes the layer.
  Binding bind(const StepRequest& request) const;
  /// Candidate::pack() of the one that bind() would try first.
  void pack(const StepRequest& request) const;
  /// Whether a layer that is left to the fallback is an error.
  bool required() const { return required_; }

  DType data_type() const override;
  Layout weight_layout(const Contraction& op, DType weight_type, const Shape& logical_shape) const override;

 private:
  Target target_;
  bool required_;
  std::vector<const Candidate*> list_;
};

}  // namespace blocq
