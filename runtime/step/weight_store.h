#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "base/function_ref.h"
#include "blocq/tensor.h"

namespace blocq {

/// Derives each form of a weight on first use and shares it among plans. Thread-safe.
class WeightStore {
 public:
  /// `sources` are the model's constants that the form is derived from, and `form` tells all else that its
  /// content depends on (transform, layout) and so its type `T`. `make` may itself use the store.
  template <class T, class Make>
  std::shared_ptr<const T> get(std::initializer_list<const Tensor*> sources, const std::string& form,
                               const Make& make) {
    return std::static_pointer_cast<const T>(get_erased(
        sources, form, [&]() -> std::shared_ptr<const void> { return std::make_shared<const T>(make()); }));
  }

  /// Lets a plan prefer a form that is there already.
  bool contains(std::initializer_list<const Tensor*> sources, const std::string& form) const;

 private:
  std::shared_ptr<const void> get_erased(std::initializer_list<const Tensor*> sources,
                                         const std::string& form,
                                         FunctionRef<std::shared_ptr<const void>()> make);

  struct Entry {
    /// Held so that no other tensor can get their addresses, which are part of the key.
    std::vector<Tensor> sources;
    std::shared_ptr<const void> form;
  };

  mutable std::recursive_mutex mutex_;
  std::map<std::string, Entry> entries_;
};

}  // namespace blocq
