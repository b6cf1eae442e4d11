#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "blocq/tensor.h"

namespace blocq::cli {

// Reads ONNX's test data layout. A case is a folder with a model and test_data_set_* folders of .pb files.

/// The cases in or under `folder`.
std::vector<std::filesystem::path> find_cases(const std::filesystem::path& folder);
/// model.onnx, or else the folder's only model. Throws if there is neither.
std::filesystem::path model_in(const std::filesystem::path& folder);
std::vector<std::filesystem::path> data_sets_in(const std::filesystem::path& folder);
/// Reads PREFIX_0.pb, PREFIX_1.pb and so on, in the order of `names`. Stored tensors are often unnamed or
/// misnamed, so they are matched by name only if their names are exactly `names`.
std::vector<Tensor> read_numbered(const std::filesystem::path& data_set, const std::string& prefix,
                                  const std::vector<std::string>& names);

}  // namespace blocq::cli
