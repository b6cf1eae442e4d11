#include "support/files.h"

#include <array>
#include <atomic>
#include <cctype>
#include <csignal>
#include <set>

#include "blocq/tensor_file.h"
#include "blocq/text.h"
#include "support/format.h"
#include "support/terminal.h"

namespace blocq::cli {
namespace {

std::atomic<int> pending_signal = 0;

// A handler rather than a mask, since a signal may go to any of the pool's threads.
class SignalDelay {
 public:
  SignalDelay() {
    struct sigaction remember{};
    remember.sa_handler = [](int signal) { pending_signal = signal; };
    remember.sa_flags = SA_RESETHAND;
    for (std::size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &remember, &previous_[i]);
  }
  SignalDelay(const SignalDelay&) = delete;
  SignalDelay& operator=(const SignalDelay&) = delete;
  ~SignalDelay() {
    for (std::size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &previous_[i], nullptr);
    if (const int signal = pending_signal.exchange(0)) std::raise(signal);
  }

 private:
  static constexpr std::array kSignals = {SIGINT, SIGTERM, SIGHUP};
  std::array<struct sigaction, kSignals.size()> previous_{};
};

std::string sanitized(std::string name) {
  constexpr std::size_t kLongest = 200;
  name.resize(std::min(name.size(), kLongest));
  const bool keeps_unicode = printable(name) == name;
  for (char& c : name) {
    const auto byte = static_cast<unsigned char>(c);
    const bool safe = byte >= 0x80 ? keeps_unicode : std::isalnum(byte) != 0 || c == '.' || c == '-';
    if (!safe) c = '_';
  }
  if (name.starts_with('.') || name.starts_with('-')) name[0] = '_';
  return name.empty() ? "output" : name;
}

}  // namespace

Session load_model(const std::string& path, const Options& options) {
  const Progress progress("Loading " + shortened(path, 50));
  return Session(path, options);
}

void uninterrupted(const std::function<void()>& write) {
  const SignalDelay delay;
  write();
}

void write_text(const std::string& path, std::string_view text) {
  if (path.empty()) return print(text);
  uninterrupted([&] { write_file(path, text); });
}

std::vector<std::string> safe_file_names(const std::vector<std::string>& names) {
  std::set<std::string> taken;
  std::vector<std::string> files(names.size());
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (sanitized(names[i]) == names[i] && taken.insert(names[i]).second) files[i] = names[i];
  }
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (!files[i].empty()) continue;
    const std::string stem = sanitized(names[i]);
    files[i] = stem;
    for (int copy = 2; !taken.insert(files[i]).second; ++copy) files[i] = concat(stem, '_', copy);
  }
  return files;
}

}  // namespace blocq::cli
