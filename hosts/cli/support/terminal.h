#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

namespace blocq::cli {

/// Writes to standard output, and throws if that fails.
void print(std::string_view text);
/// Writes "blocq: MESSAGE" to standard error.
void report(std::string_view message);

/// While it lives, shows what the program is doing and for how long, if standard error is a terminal and the
/// work is slow. Print nothing meanwhile.
class Progress {
 public:
  explicit Progress(std::string activity);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

 private:
  void show(const std::string& activity);

  std::mutex mutex_;
  std::condition_variable finished_;
  bool done_ = false;
  std::thread thread_;
};

}  // namespace blocq::cli
