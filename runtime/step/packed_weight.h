#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "base/function_ref.h"
#include "layout/layout.h"

namespace blocq {

/// The weight of a conv or dense, and its forms: the repacked or transformed copies that kernels derive from
/// it, which all plans share. So that a weight is held only once, the stored tensor is dropped as soon as a
/// form can rebuild it. Thread-safe.
class PackedWeight {
 public:
  /// Without a packing, `stored` has the logical shape.
  PackedWeight(const Tensor& stored, std::optional<Packing> packing);

  const std::optional<Packing>& packing() const { return packing_; }
  /// stored() is in the packing's layout and aligned to a cache line; logical() is as the model has it. After
  /// hand_over(), either may have to rebuild the tensor.
  Tensor stored() const;
  Tensor logical() const;

  /// Lets go of the stored tensor. `rebuild` gives the logical one from a form.
  void hand_over(std::function<Tensor()> rebuild);

  /// Returns the form called `name`, and makes it on first use. The name must determine `T`, and everything
  /// that the content depends on besides the weight and `zero_point`, a constant of the model. `make` may ask
  /// for other forms.
  template <class T, class Make>
  std::shared_ptr<const T> form(const Tensor& zero_point, const std::string& name, const Make& make) {
    return std::static_pointer_cast<const T>(
        erased_form(zero_point, name,
                    [&]() -> std::shared_ptr<const void> { return std::make_shared<const T>(make()); }));
  }
  /// Lets a plan prefer a form that is there already.
  bool has_form(const Tensor& zero_point, const std::string& name) const;

 private:
  std::shared_ptr<const void> erased_form(const Tensor& zero_point, const std::string& name,
                                          FunctionRef<std::shared_ptr<const void>()> make);

  const std::optional<Packing> packing_;
  mutable std::recursive_mutex mutex_;
  /// Null after the handover, which sets `rebuild_`.
  std::shared_ptr<const Tensor> held_;
  mutable std::weak_ptr<const Tensor> stored_;
  std::function<Tensor()> rebuild_;
  std::map<std::string, std::shared_ptr<const void>> forms_;
};

}  // namespace blocq
