#pragma once

#include <functional>
#include <string>
#include <vector>

#include "blocq/session.h"

namespace blocq::cli {

/// Shows progress on a terminal.
Session load_model(const std::string& path, const Options& options);

/// Holds back Ctrl-C and termination until `write` is done, so that it leaves neither a temporary file nor
/// half of a set of files. A second signal acts at once.
void uninterrupted(const std::function<void()>& write);

/// To standard output if `path` is empty.
void write_text(const std::string& path, std::string_view text);

/// A distinct file name, with no suffix, for each name. None has a path separator or starts with a dot, and a
/// name that is safe already is kept.
std::vector<std::string> safe_file_names(const std::vector<std::string>& names);

}  // namespace blocq::cli
