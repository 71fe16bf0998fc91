#include "io/access.hpp"

#include <linux/limits.h>
#include <sys/xattr.h>

#include <hodcart/detail/descriptor.hpp>
#include <optional>

namespace hodcart::detail {
namespace {

constexpr const char* access_list = "system.posix_acl_access";

std::vector<std::string> attribute_names(const std::filesystem::path& path) {
  if (listxattr(path.c_str(), nullptr, 0) == 0) return {};
  std::string listed(XATTR_LIST_MAX, '\0');
  const ssize_t length = listxattr(path.c_str(), listed.data(), listed.size());
  if (length < 0 && errno != ENOTSUP && errno != ENOENT)
    fail_with_errno("cannot list its attributes");
  std::vector<std::string> names;
  for (ssize_t next = 0; next < length; next += names.back().size() + 1) {
    names.emplace_back(listed.c_str() + next);
  }
  return names;
}

void copy_attribute(const std::filesystem::path& old, const std::string& name, int file) {
  // These vouch for the old content.
  if (name == "security.ima" || name == "security.evm" || name == "security.capability") return;
  std::string value(XATTR_SIZE_MAX, '\0');
  const ssize_t length = getxattr(old.c_str(), name.c_str(), value.data(), value.size());
  if (length < 0 && (errno == ENODATA || errno == ENOENT)) return;
  if (length >= 0 && fsetxattr(file, name.c_str(), value.data(), length, 0) == 0) return;
  // Where the system does not let a user set a label, it has given the file one itself.
  if (!name.starts_with("security.")) fail_with_errno("cannot keep its attribute " + quote(name));
}

bool is_access_list(const std::string& name) {
  return name.starts_with("system.") && name.find("acl") != std::string::npos;
}

}  // namespace

void copy_access(const std::filesystem::path& old, const struct stat& status, int file) {
  const std::vector<std::string> names = attribute_names(old);
  for (const std::string& name : names) {
    if (!is_access_list(name)) copy_attribute(old, name, file);
  }
  // The folder may have handed down an ACL that the old file did not have.
  if (fremovexattr(file, access_list) != 0 && errno != ENODATA && errno != ENOTSUP &&
      errno != EPERM) {
    fail_with_errno("cannot set its permissions");
  }

  // Some file systems have neither owners nor permissions, so only the outcome counts.
  std::ignore = fchown(file, -1, status.st_gid);
  struct stat made{};
  if (fstat(file, &made) != 0) fail_with_errno("cannot make a file in its folder");
  mode_t mode = status.st_mode & ACCESSPERMS;
  if (made.st_gid != status.st_gid) {
    if (std::ranges::find(names, access_list) != names.end()) {
      fail_system("its ACL cannot be kept, since you are not in its group; remove the file first");
    }
    // People move between "group" and "others", so each gets only what both had.
    const mode_t both = mode & (mode >> 3) & S_IRWXO;
    mode = (mode & S_IRWXU) | both << 3 | both;
  }
  // With an ACL, the group's bits are its mask. Set first, they would be the group's own for a
  // moment.
  for (const std::string& name : names) {
    if (is_access_list(name)) copy_attribute(old, name, file);
  }
  fchmod(file, mode);
  std::ignore = fchown(file, status.st_uid, -1);
}

}  // namespace hodcart::detail
