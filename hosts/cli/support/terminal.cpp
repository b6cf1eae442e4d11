#include "support/terminal.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "blocq/text.h"
#include "support/format.h"
#include "support/stopwatch.h"

namespace blocq::cli {

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw Error("cannot write to standard output: " + std::generic_category().message(errno));
  }
}

void report(std::string_view message) {
  std::string text = "blocq: ";
  std::istringstream lines{std::string(message)};
  for (std::string line; std::getline(lines, line);) text += printable(line) + '\n';
  std::fputs(text.c_str(), stderr);
}

Progress::Progress(std::string activity) {
  if (isatty(STDERR_FILENO) != 0) thread_ = std::thread(&Progress::show, this, std::move(activity));
}

Progress::~Progress() {
  if (!thread_.joinable()) return;
  {
    const std::scoped_lock lock(mutex_);
    done_ = true;
  }
  finished_.notify_one();
  thread_.join();
}

void Progress::show(const std::string& activity) {
  constexpr std::chrono::milliseconds kInterval{300};
  const std::string clear_line = "\r\033[K";
  const Stopwatch stopwatch;
  std::unique_lock lock(mutex_);
  bool shown = false;
  while (!finished_.wait_for(lock, kInterval, [this] { return done_; })) {
    std::fputs(concat(clear_line, activity, "... ", fixed(stopwatch.seconds(), 1), " s").c_str(), stderr);
    shown = true;
  }
  if (shown) std::fputs(clear_line.c_str(), stderr);
}

}  // namespace blocq::cli
