#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "blocq/session.h"

namespace blocq {

/// The inputs that have an initializer as their default. The model is built with them as constants, so a call
/// that feeds some runs a variant, which is loaded with those as inputs. Thread-safe.
class Overrides {
 public:
  using Names = std::set<std::string>;
  using Load = std::function<std::shared_ptr<const Model>(const Names& fed)>;

  Overrides(std::vector<ValueInfo> inputs, Load load);

  const std::vector<ValueInfo>& inputs() const { return inputs_; }
  /// Null if the feeds override nothing.
  std::shared_ptr<const Model> model_for(const Feeds& feeds) const;

 private:
  /// Each holds the weights again.
  static constexpr std::size_t kMostVariants = 4;

  /// Makes the variant for these names the most recently used, and returns it. If there is none, `loaded`
  /// becomes it, unless that is null.
  std::shared_ptr<const Model> promote(const Names& fed, std::shared_ptr<const Model> loaded) const;

  std::vector<ValueInfo> inputs_;
  Names names_;
  Load load_;
  mutable std::mutex mutex_;
  mutable std::vector<std::pair<Names, std::shared_ptr<const Model>>> variants_;
};

/// `loaded`, which must outlive the result, or its variant if `feeds` override initializers.
std::shared_ptr<const Model> model_for(const Model& loaded, const Feeds& feeds);

}  // namespace blocq
