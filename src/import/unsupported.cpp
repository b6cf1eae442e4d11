#include "import/unsupported.h"

namespace blocq {
namespace {

class Unsupported final : public Op {
 public:
  Unsupported(std::string type, std::vector<DType> types, std::string cause)
      : Op(OpSpec{"unsupported", std::move(type), 1, {}, types.size()}),
        types_(std::move(types)),
        cause_(std::move(cause)) {}

  std::vector<DType> result_types(InputTypes /*inputs*/) const override { return types_; }
  bool has_dynamic_shapes() const override { return true; }
  void run(Inputs /*inputs*/, Outputs /*outputs*/) const override { fail(cause_); }
  std::vector<Tensor> evaluate(Inputs /*inputs*/) const override { fail(cause_); }

 private:
  std::vector<DType> types_;
  std::string cause_;
};

}  // namespace

OpPtr make_unsupported_op(std::string type, std::vector<DType> types, std::string cause) {
  return std::make_shared<Unsupported>(std::move(type), std::move(types), std::move(cause));
}

bool is_unsupported(const Op& op) { return dynamic_cast<const Unsupported*>(&op) != nullptr; }

}  // namespace blocq
