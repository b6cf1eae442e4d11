#include "ir/attributes.h"

#include <algorithm>
#include <array>

namespace blocq {
namespace {

std::string_view kind_of(const AttributeValue& value) {
  constexpr std::array<std::string_view, std::variant_size_v<AttributeValue>> kKinds = {
      "an integer",       "a float",           "a string", "a list of integers",
      "a list of floats", "a list of strings", "a tensor", "a graph"};
  return kKinds[value.index()];
}

}  // namespace

Attributes::Attributes() = default;
Attributes::Attributes(std::initializer_list<Entry> entries) : entries_(entries) {}
Attributes::Attributes(const Attributes&) = default;
Attributes::Attributes(Attributes&&) noexcept = default;
Attributes& Attributes::operator=(const Attributes&) = default;
Attributes& Attributes::operator=(Attributes&&) noexcept = default;
Attributes::~Attributes() = default;

void Attributes::set(std::string name, AttributeValue value) {
  const auto entry = std::ranges::find(entries_, name, &Entry::first);
  if (entry == entries_.end()) {
    entries_.emplace_back(std::move(name), std::move(value));
  } else {
    entry->second = std::move(value);
  }
}

bool Attributes::has(std::string_view name) const {
  return std::ranges::find(entries_, name, &Entry::first) != entries_.end();
}

template <class T>
const T* Attributes::find(std::string_view name) const {
  const auto entry = std::ranges::find(entries_, name, &Entry::first);
  if (entry == entries_.end()) return nullptr;
  if (const T* value = std::get_if<T>(&entry->second)) return value;
  fail("attribute ", quote(name), " must be ", kind_of(T{}), ", but is ", kind_of(entry->second));
}

template const std::int64_t* Attributes::find(std::string_view) const;
template const float* Attributes::find(std::string_view) const;
template const std::string* Attributes::find(std::string_view) const;
template const Ints* Attributes::find(std::string_view) const;
template const Floats* Attributes::find(std::string_view) const;
template const Strings* Attributes::find(std::string_view) const;
template const Tensor* Attributes::find(std::string_view) const;
template const Subgraph* Attributes::find(std::string_view) const;

}  // namespace blocq
