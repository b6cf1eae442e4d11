#include "runtime/kernels/own_candidates.h"

#include "base/dtype.h"
#include "runtime/kernels/blockwise/blockwise.h"
#include "runtime/kernels/depthwise/depthwise.h"
#include "runtime/kernels/depthwise/depthwise_3x3.h"
#include "runtime/kernels/direct/direct.h"
#include "runtime/kernels/layer/microkernel_candidate.h"
#include "runtime/kernels/product/byte_product.h"
#include "runtime/kernels/winograd/winograd.h"

namespace blocq::own {
namespace {

bool is_forward_conv_or_dense(const Op& op) {
  const auto* conv = dynamic_cast<const FusedConv*>(&op);
  return conv ? !conv->params().transposed : dynamic_cast<const FusedDense*>(&op) != nullptr;
}

class LayerCandidate final : public MicrokernelCandidate {
 public:
  LayerCandidate(const Microkernel& micro, Driver driver)
      : MicrokernelCandidate(micro, driver.method), driver_(std::move(driver)) {}

  std::optional<double> cycles(const StepRequest& request, double to_beat) const override {
    if (!is_forward_conv_or_dense(*request.op) || !has_constant_weight(request) ||
        !multiplies_legal_bytes(request))
      return std::nullopt;
    return driver_.cycles(Layer(request, micro_, driver_.method), to_beat);
  }

  std::unique_ptr<Step> make_step(const StepRequest& request) const override {
    return driver_.make_step(Layer(request, micro_, driver_.method));
  }

  void pack(const StepRequest& request) const override {
    if (driver_.pack) driver_.pack(Layer(request, micro_, driver_.method));
  }

  std::optional<Layout> weight_layout(const WeightRequest& weight, const Target& /*target*/) const override {
    if (!is_forward_conv_or_dense(weight.op) || !is_8bit(weight.type)) return std::nullopt;
    const std::size_t rank = weight.logical_shape.size();
    const bool depthwise = rank > 2 && weight.logical_shape[1] == 1;
    return Layout::parse(blocked_layout(rank, depthwise ? "16o" : "16o4i"), weight.axes());
  }

 private:
  Driver driver_;
};

}  // namespace

std::vector<std::unique_ptr<Candidate>> candidates_of(const Microkernel& micro) {
  std::vector<std::unique_ptr<Candidate>> candidates;
  const auto add = [&](Driver driver) {
    candidates.push_back(std::make_unique<LayerCandidate>(micro, std::move(driver)));
  };
  if (micro.depthwise_3x3) add(depthwise_3x3_driver());
  add(depthwise_driver());
  if (micro.has(Arithmetic::Quads)) {
    add(direct_driver(Arithmetic::Quads));
  } else {
    // Splitting comes last, since its cost takes a pass over the weights unless it has lost already.
    for (const Arithmetic arithmetic :
         {Arithmetic::BoundedPairs, Arithmetic::Widened, Arithmetic::SplitPairs}) {
      if (micro.has(arithmetic)) add(direct_driver(arithmetic));
    }
  }
  add(winograd_driver(2));
  add(winograd_driver(4));
  candidates.push_back(byte_product_candidate(micro));
  candidates.push_back(integer_blockwise_candidate(micro));
  return candidates;
}

}  // namespace blocq::own
