#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "base/text.h"
#include "blocq/tensor.h"

namespace blocq {

struct Graph;

using Ints = std::vector<std::int64_t>;
using Floats = std::vector<float>;
using Strings = std::vector<std::string>;
using Subgraph = std::shared_ptr<const Graph>;
using AttributeValue =
    std::variant<std::int64_t, float, std::string, Ints, Floats, Strings, Tensor, Subgraph>;

/// An operator's attributes by name. `T` below is one of AttributeValue's alternatives.
class Attributes {
 public:
  using Entry = std::pair<std::string, AttributeValue>;

  // Defined out of line, or the variant's copy and destruction would be compiled into every operator.
  Attributes();
  Attributes(std::initializer_list<Entry> entries);
  Attributes(const Attributes&);
  Attributes(Attributes&&) noexcept;
  Attributes& operator=(const Attributes&);
  Attributes& operator=(Attributes&&) noexcept;
  ~Attributes();

  void set(std::string name, AttributeValue value);
  bool has(std::string_view name) const;
  /// Null if absent. Throws if present with another type.
  template <class T>
  const T* find(std::string_view name) const;
  template <class T>
  T get(std::string_view name, const T& otherwise) const {
    const T* value = find<T>(name);
    return value ? *value : otherwise;
  }
  const std::vector<Entry>& entries() const { return entries_; }

 private:
  std::vector<Entry> entries_;
};

}  // namespace blocq
