#pragma once

#include <string>

#include "runtime/kernels/layer/layer.h"
#include "runtime/step/candidate.h"

namespace blocq::own {

/// A kernel around a microkernel. Those around the same one form a family, and all take uint8 data.
class MicrokernelCandidate : public Candidate {
 public:
  MicrokernelCandidate(const Microkernel& micro, std::string_view method)
      : micro_(micro), name_(kernel_name(method, micro)) {}

  std::string name() const final { return name_; }
  std::string family() const final { return std::string(micro_.name); }
  bool runs_on(const Target& target) const final {
    return micro_.needs == 0 || (target.architecture == Target::Architecture::X86 &&
                                 has_all(cpu_features(target.isa), micro_.needs));
  }
  std::optional<DType> data_type(const Target& /*target*/) const final { return DType::UInt8; }

 protected:
  static bool multiplies_legal_bytes(const StepRequest& request) {
    return request.inputs[kData].type == DType::UInt8 && request.inputs[kWeight].type == DType::Int8;
  }

  const Microkernel& micro_;

 private:
  std::string name_;
};

}  // namespace blocq::own
