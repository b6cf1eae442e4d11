#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <system_error>
#include <utility>

#include "base/memory.h"
#include "base/text.h"

namespace blocq {
namespace {

namespace fs = std::filesystem;
using Pieces = std::span<const std::span<const std::byte>>;

[[noreturn]] void fail_with_errno() { fail(std::generic_category().message(errno)); }

template <class T>
T checked(T result) {
  if (result < 0) fail_with_errno();
  return result;
}

class Descriptor {
 public:
  Descriptor(const fs::path& path, int flags) : number_(open(path.c_str(), flags | O_CLOEXEC, 0666)) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (is_open()) close(number_);
  }

  bool is_open() const { return number_ >= 0; }
  /// Throws the cause if the file did not open.
  int number() const { return checked(number_); }
  /// Network file systems report a full disk only here.
  void close_checked() { checked(close(std::exchange(number_, -1))); }

 private:
  int number_;
};

SharedBytes read_all(int file) {
  struct stat status{};
  checked(fstat(file, &status));
  if (S_ISDIR(status.st_mode)) fail("it is a folder, not a file");
  if (S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode)) fail("it is a device, not a file");
  // A pipe has no size, so the buffer grows. The spare byte lets a regular file reach its end without that.
  std::size_t capacity = status.st_size > 0 ? status.st_size + 1 : 1 << 16;
  std::shared_ptr<std::byte> memory = allocate(capacity);
  std::size_t size = 0;
  while (const ssize_t count =
             checked(TEMP_FAILURE_RETRY(read(file, memory.get() + size, capacity - size)))) {
    size += count;
    if (size < capacity) continue;
    capacity *= 2;
    const std::shared_ptr<std::byte> full = std::exchange(memory, allocate(capacity));
    std::memcpy(memory.get(), full.get(), size);
  }
  return {{memory.get(), size}, memory};
}

SharedBytes map_all(int file) {
  struct stat status{};
  checked(fstat(file, &status));
  const auto size = static_cast<std::size_t>(status.st_size);
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  if (start == MAP_FAILED) fail_with_errno();
  return {{static_cast<const std::byte*>(start), size},
          std::shared_ptr<void>(start, [size](void* pages) { munmap(pages, size); }),
          {status.st_dev, status.st_ino}};
}

void write_all(int file, Pieces pieces) {
  for (std::span<const std::byte> piece : pieces) {
    while (!piece.empty()) {
      piece = piece.subspan(checked(TEMP_FAILURE_RETRY(write(file, piece.data(), piece.size()))));
    }
  }
}

// A file with no name until it is whole vanishes with the process. Returns false where there are none.
bool write_unnamed_then_link(const fs::path& path, Pieces pieces) {
  const Descriptor file(path.parent_path(), O_TMPFILE | O_WRONLY);
  if (!file.is_open()) return false;
  write_all(file.number(), pieces);
  const std::string link = str("/proc/self/fd/", file.number());
  return linkat(AT_FDCWD, link.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

void write_named(const fs::path& path, int flags, Pieces pieces) {
  Descriptor file(path, O_WRONLY | flags);
  write_all(file.number(), pieces);
  file.close_checked();
}

fs::path unused_name_beside(const fs::path& target) {
  static std::atomic<unsigned> counter = 0;
  while (true) {
    fs::path name = target.parent_path() / str(".blocq-", getpid(), '-', counter++, ".tmp");
    if (struct stat status{}; lstat(name.c_str(), &status) != 0) return name;
  }
}

void replace_file(const fs::path& path, Pieces pieces) {
  struct stat old{};
  const bool exists = stat(path.c_str(), &old) == 0;
  // Such as /dev/stdout, which must not be replaced. A folder fails to open.
  if (exists && !S_ISREG(old.st_mode)) return write_named(path, 0, pieces);

  // Through symbolic links, so that they stay links.
  const fs::path target = fs::weakly_canonical(fs::absolute(path));
  const fs::path temporary = unused_name_beside(target);
  try {
    if (!write_unnamed_then_link(temporary, pieces)) write_named(temporary, O_CREAT | O_EXCL, pieces);
    if (exists) chmod(temporary.c_str(), old.st_mode & 0777);
    checked(rename(temporary.c_str(), target.c_str()));
  } catch (...) {
    unlink(temporary.c_str());
    throw;
  }
}

}  // namespace

SharedBytes read_file(const fs::path& path) {
  return read_or_map_file(path, [](std::span<const std::byte> /*start*/) { return false; });
}

SharedBytes read_or_map_file(const fs::path& path, bool (*is_wanted_mapped)(std::span<const std::byte>)) {
  try {
    const Descriptor file(path, O_RDONLY);
    std::array<std::byte, kCacheLine> start{};
    // A pipe refuses this, and loses nothing by it.
    const ssize_t count = pread(file.number(), start.data(), start.size(), 0);
    const bool maps = count > 0 && is_wanted_mapped(std::span(start).first(count));
    return maps ? map_all(file.number()) : read_all(file.number());
  } catch (const Error& error) {
    fail("cannot read ", quote(path.native()), ": ", error.what());
  }
}

void write_file_atomically(const fs::path& path, Pieces pieces) {
  try {
    replace_file(path, pieces);
  } catch (const fs::filesystem_error& error) {
    fail("cannot write ", quote(path.native()), ": ", error.code().message());
  } catch (const Error& error) {
    fail("cannot write ", quote(path.native()), ": ", error.what());
  }
}

}  // namespace blocq
