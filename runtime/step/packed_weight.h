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

/// The weight of a conv or dense, and the forms that kernels derive from it for all plans to share. It is
/// held once: when a form can give the weight back, the stored tensor lives only while a kernel reads it.
/// Thread-safe.
class PackedWeight {
 public:
  /// Without a packing, `stored` has the logical shape.
  PackedWeight(const Tensor& stored, std::optional<Packing> packing);

  const std::optional<Packing>& packing() const { return packing_; }
  /// In the packing's layout, and aligned to a cache line. These two rebuild it if need be.
  Tensor stored() const;
  Tensor logical() const;

  /// Lets go of the stored tensor. `rebuild` gives the logical one from a form.
  void hand_over(std::function<Tensor()> rebuild);

  /// Makes a form on first use. `name` tells all that its content depends on besides the weight and its zero
  /// point, which is a constant of the model, and so its type `T`. `make` may ask for other forms.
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
