#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace blocq {

/// A hash table from names to numbers. The names must outlive the table.
///
/// A search reads one cache line of a compact index. std::unordered_map follows a chain of nodes instead,
/// which gets several times slower once a graph outgrows the cache.
class NameTable {
 public:
  void reserve(std::size_t names);

  /// Null if the name is not there.
  const int* find(std::string_view name) const;
  /// The name's number, which is `number` if the name is new. Adding a name invalidates the reference.
  int& find_or_add(std::string_view name, int number);
  std::size_t size() const { return entries_.size(); }

 private:
  struct Entry {
    std::string_view name;
    int number;
  };
  struct Bucket {
    std::uint32_t hash = 0;
    /// An index into entries_, or -1.
    int entry = -1;
  };

  /// The bucket that holds the name, or the empty one where it belongs.
  std::size_t place_of(std::string_view name, std::uint32_t hash) const;

  std::vector<Entry> entries_;
  /// The count is a power of two, and at most half are in use.
  std::vector<Bucket> buckets_ = std::vector<Bucket>(2);
};

}  // namespace blocq
