#include <hodcart/detail/remote.hpp>
#include <hodcart/detail/replacement.hpp>

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <random>

#include "io/access.hpp"

namespace hodcart::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view mounted_alone =
    "it is mounted on its own, so no other file can take its place; mount its folder instead";

// Such a link leads to an open file, and its text only describes that file.
void check_open_file_link(const fs::path& link, const fs::path& target) {
  struct statfs system{};
  if (statfs(link.parent_path().c_str(), &system) != 0 || system.f_type != PROC_SUPER_MAGIC) return;
  std::error_code error;
  if (!fs::is_regular_file(link, error)) fail("it is a pipe or a device, not a regular file");
  if (!fs::equivalent(link, target, error)) {
    fail(
        "it is an open file with no name, so no other file can take its place; write the bytes of "
        "hodcart::serialize to it instead");
  }
}

bool is_mount_point(const fs::path& path) {
  struct statx status{};
  return statx(AT_FDCWD, path.c_str(), 0, 0, &status) == 0 &&
         (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
}

// `canonical` would refuse a link whose target is yet to be made.
fs::path behind_links(fs::path path) {
  constexpr int most_links = 40;
  for (int links = 0; links < most_links; ++links) {
    std::error_code not_a_link;
    const fs::path target = fs::read_symlink(path, not_a_link);
    if (not_a_link) return path;
    check_open_file_link(path, target);
    path = path.parent_path() / target;
  }
  fail("its symbolic links form a loop");
}

std::string random_name() {
  std::random_device random;
  return fmt::format(".hodcart-{:08x}{:08x}.tmp", random(), random());
}

}  // namespace

Replacement::Replacement(const fs::path& path) {
  if (is_address(path.native())) fail_unsupported("it is an address, and hodcart only reads those");
  if (path.empty()) fail("the path is empty");
  check_path(path);
  target_ = behind_links(fs::absolute(path));
  temporary_ = target_.parent_path() / random_name();

  struct stat old{};
  const bool exists = stat(target_.c_str(), &old) == 0;
  if (exists && S_ISDIR(old.st_mode)) fail("it is a folder, not a file");
  if (exists && !S_ISREG(old.st_mode)) fail("it is a pipe or a device, not a regular file");
  if (exists && faccessat(AT_FDCWD, target_.c_str(), W_OK, AT_EACCESS) != 0) {
    fail_with_errno("cannot replace it");
  }

  if (exists && is_mount_point(target_)) fail_unsupported(mounted_alone);

  // A file with no name leaves nothing behind even after SIGKILL. Naming it later needs /proc, and
  // network file systems have no such files.
  const mode_t mode = exists ? S_IRUSR | S_IWUSR : DEFFILEMODE;
  if (access("/proc/self/fd", X_OK) == 0) {
    file_ = Descriptor(open(target_.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode));
  }
  if (!file_.is_open()) {
    file_ = Descriptor(open(temporary_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode));
    if (!file_.is_open()) fail_with_errno("cannot make a file in its folder");
    has_name_ = true;
  }
  try {
    if (exists) copy_access(target_, old, file());
  } catch (...) {
    if (has_name_) unlink(temporary_.c_str());
    throw;
  }
}

Replacement::~Replacement() {
  if (has_name_) unlink(temporary_.c_str());
}

void Replacement::commit() {
  if (fsync(file()) != 0) fail_with_errno("cannot flush it to disk");
  if (!has_name_) {
    const std::string unnamed = fmt::format("/proc/self/fd/{}", file());
    if (linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      fail_with_errno("cannot name the new file");
    }
    has_name_ = true;
  }
  if (rename(temporary_.c_str(), target_.c_str()) != 0) {
    if (errno == EBUSY) fail_unsupported(mounted_alone);  // Before Linux 5.8 it shows only here.
    fail_with_errno("cannot replace it");
  }
  has_name_ = false;
  const Descriptor folder(open(target_.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (folder.is_open() && fsync(folder.get()) != 0 && errno != EINVAL) {
    fail_with_errno("it was replaced, but its folder cannot be flushed to disk");
  }
}

}  // namespace hodcart::detail
