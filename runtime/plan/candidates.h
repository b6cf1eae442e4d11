#pragma once

#include <memory>
#include <span>
#include <string>

#include "partition/alter_layout.h"
#include "runtime/step/candidate.h"

namespace blocq {

/// Every way to compute a conv, dense or matmul in a region, in the order in which they are asked.
std::span<const std::unique_ptr<Candidate>> all_candidates();

/// The candidates that one model may use.
class Candidates final : public KernelSelector {
 public:
  /// With `forced`, only those of that name or family.
  Candidates(const Target& target, const Options& options, const std::string& forced = {});

  /// The cheapest step of the first family that takes the layer. Null if none does, so that it is the
  /// fallback's.
  std::unique_ptr<Step> bind(const StepRequest& request) const;
  /// Whether a layer that none takes is an error.
  bool required() const { return required_; }
  Layout weight_layout(const Contraction& op, DType weight_type, const Shape& logical_shape) const override;

 private:
  Target target_;
  bool required_;
  std::vector<const Candidate*> list_;
};

}  // namespace blocq
