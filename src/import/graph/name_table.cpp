#include "import/graph/name_table.h"

#include <bit>
#include <functional>
#include <utility>

namespace blocq {
namespace {

std::uint32_t hash_of(std::string_view name) {
  return static_cast<std::uint32_t>(std::hash<std::string_view>()(name));
}

}  // namespace

void NameTable::reserve(std::size_t names) {
  if (2 * names <= buckets_.size()) return;
  entries_.reserve(std::bit_ceil(names));
  for (const Bucket& bucket : std::exchange(buckets_, std::vector<Bucket>(2 * std::bit_ceil(names)))) {
    if (bucket.entry >= 0) buckets_[place_of(entries_[bucket.entry].name, bucket.hash)] = bucket;
  }
}

std::size_t NameTable::place_of(std::string_view name, std::uint32_t hash) const {
  const std::size_t mask = buckets_.size() - 1;
  for (std::size_t place = hash & mask;; place = (place + 1) & mask) {
    const Bucket& bucket = buckets_[place];
    if (bucket.entry < 0 || (bucket.hash == hash && entries_[bucket.entry].name == name)) return place;
  }
}

const int* NameTable::find(std::string_view name) const {
  const int entry = buckets_[place_of(name, hash_of(name))].entry;
  return entry < 0 ? nullptr : &entries_[entry].number;
}

int& NameTable::find_or_add(std::string_view name, int number) {
  reserve(entries_.size() + 1);
  const std::uint32_t hash = hash_of(name);
  Bucket& bucket = buckets_[place_of(name, hash)];
  if (bucket.entry < 0) {
    bucket = {hash, static_cast<int>(entries_.size())};
    entries_.push_back({name, number});
  }
  return entries_[bucket.entry].number;
}

}  // namespace blocq
