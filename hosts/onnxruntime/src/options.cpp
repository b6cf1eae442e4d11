#include "options.h"

#include <string>

#include "blocq/session.h"
#include "blocq/text.h"
#include "onnx_writer.h"

namespace blocq::ort {
namespace {

/// The host puts the provider's name, in lower case, in front of each key.
constexpr std::string_view kPrefix = "ep.blocqexecutionprovider.";

void set_setting(std::string_view key, const std::string& value, Settings& settings) {
  if (key == "float_layers") {
    settings.float_layers = parse_flag(value);
  } else if (key == "release_weights") {
    settings.release_weights = parse_flag(value);
  } else if (!set_option(settings.options, key, value)) {
    throw Error("there is no such option; there are " + std::string(option_names()) +
                ", float_layers and release_weights");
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
      set_setting(name, value, settings);
    } catch (const Error& error) {
      throw Error("Blocq's option " + quote(name) + ": " + error.what());
    }
  }
  // The host only logs an error that comes while nodes are claimed, so have Blocq check the values now.
  Session::from_bytes(empty_model().bytes(), settings.options);
  return settings;
}

}  // namespace blocq::ort
