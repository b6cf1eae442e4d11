#include "options.h"

#include <charconv>
#include <string>

#include "blocq/session.h"
#include "blocq/text.h"
#include "onnx_writer.h"

namespace blocq::ort {
namespace {

/// The host puts the provider's name, in lower case, in front of each key.
constexpr std::string_view kPrefix = "ep.blocqexecutionprovider.";

template <class Number>
Number parse_number(const std::string& text, const std::string& kind) {
  Number number = 0;
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, number);
  if (error != std::errc{} || end != last || text.starts_with('-'))
    throw Error(quote(text) + " is not a " + kind);
  return number;
}

bool parse_flag(const std::string& text) {
  if (text == "1" || text == "true" || text == "True") return true;
  if (text == "0" || text == "false" || text == "False") return false;
  throw Error(quote(text) + " is neither 0 nor 1");
}

void set_option(std::string_view key, const std::string& value, Settings& settings) {
  Options& options = settings.options;
  if (key == "threads") {
    options.threads = parse_number<int>(value, "count");
  } else if (key == "isa") {
    options.isa = parse_isa(value);
  } else if (key == "int8_kernels") {
    options.int8_kernels = parse_int8_kernels(value);
  } else if (key == "precision") {
    options.precision = parse_precision(value);
  } else if (key == "dense_layout") {
    options.dense_layout = value;
  } else if (key == "offload") {
    options.offload = parse_flag(value);
  } else if (key == "require_offload") {
    options.require_offload = parse_flag(value);
  } else if (key == "memory_limit") {
    options.memory_limit = parse_number<std::uint64_t>(value, "count");
  } else if (key == "require_quantized") {
    options.require_quantized = parse_number<double>(value, "share");
  } else if (key == "seed") {
    options.seed = parse_number<std::uint32_t>(value, "32-bit seed");
  } else if (key == "float_layers") {
    settings.float_layers = parse_flag(value);
  } else if (key == "release_weights") {
    settings.release_weights = parse_flag(value);
  } else {
    throw Error(
        "there is no such option; there are threads, isa, int8_kernels, dense_layout, offload, "
        "require_offload, require_quantized, memory_limit, precision, seed, float_layers and "
        "release_weights");
  }
}

}  // namespace

Settings read_settings(const OrtSessionOptions* session_options) {
  OrtKeyValuePairs* entries = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(session_options, &entries));
  Settings settings;
  for (const auto& [key, value] : Ort::KeyValuePairs(entries).GetKeyValuePairs()) {
    if (!key.starts_with(kPrefix)) continue;
    const std::string name = key.substr(kPrefix.size());
    try {
      set_option(name, value, settings);
    } catch (const Error& error) {
      throw Error("Blocq's option " + quote(name) + ": " + error.what());
    }
  }
  // The host only logs an error that comes while nodes are claimed, so have Blocq check the values now.
  Session::from_bytes(empty_model().bytes(), settings.options);
  return settings;
}

}  // namespace blocq::ort
