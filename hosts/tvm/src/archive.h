#pragma once

#include <map>
#include <string>
#include <string_view>

#include "settings.h"

namespace blocq::tvm_host {

/// What an exported library holds of Blocq.
struct Archive {
  Settings settings;
  /// Each region's compiled file, by the region's name.
  std::map<std::string, std::string> regions;
};

/// A line of JSON, {"version", "options", "regions"}, and then the regions' bytes. A region is a list of
/// [offset, size] pieces of those bytes, so that a weight that several regions hold is written once.
std::string write_archive(const Archive& archive);
Archive read_archive(std::string_view bytes);

}  // namespace blocq::tvm_host
