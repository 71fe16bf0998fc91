// What a save keeps of the file that it replaces.

#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <hodcart/files.hpp>

#include "support/child.hpp"
#include "support/folder.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using namespace std::string_literals;

namespace {

constexpr uid_t owner = 4001;
constexpr uid_t colleague = 4002;
constexpr gid_t team = 4100;
constexpr const char* acl_name = "system.posix_acl_access";

/// user::rw- user:4002:r-- group::--- mask::r-- other::---, as the kernel stores it.
const std::string acl =
    "\2\0\0\0\1\0\6\0\xff\xff\xff\xff\2\0\4\0\xa2\x0f\0\0\4\0\0\0\xff\xff\xff\xff"
    "\x10\0\4\0\xff\xff\xff\xff\x20\0\0\0\xff\xff\xff\xff"s;

bool set_attribute(const std::filesystem::path& path, const char* name, const std::string& value) {
  return setxattr(path.c_str(), name, value.data(), value.size(), 0) == 0;
}

std::string attribute(const std::filesystem::path& path, const char* name) {
  std::array<char, 256> value{};
  return {value.data(), static_cast<std::size_t>(std::max<ssize_t>(
                            getxattr(path.c_str(), name, value.data(), value.size()), 0))};
}

struct stat status_of(const std::filesystem::path& path) {
  struct stat status{};
  stat(path.c_str(), &status);
  return status;
}

bool saves_as(uid_t user, const std::vector<gid_t>& groups, const std::filesystem::path& path) {
  return testing::holds_in_child([&] {
    if (setgroups(groups.size(), groups.data()) != 0 || setgid(user) != 0 || setuid(user) != 0)
      return false;
    save(2, path);
    return true;
  });
}

}  // namespace

TEST_CASE("a save keeps the ACL and the extended attributes") {
  const testing::Folder folder;
  const auto path = folder.write("m.pt", "old");
  if (!set_attribute(path, "user.run", "7") || !set_attribute(path, acl_name, acl))
    SKIP("this file system has neither");
  save(1, path);
  CHECK(attribute(path, "user.run") == "7");
  CHECK((attribute(path, acl_name) == acl));
}

TEST_CASE("a file without an ACL does not get its folder's") {
  const testing::Folder folder;
  const auto path = folder.write("m.pt", "old");
  chmod(path.c_str(), 0640);
  if (!set_attribute(folder / ".", "system.posix_acl_default", acl))
    SKIP("this file system has no ACLs");
  save(1, path);
  CHECK(attribute(path, acl_name).empty());
  CHECK((status_of(path).st_mode & ACCESSPERMS) == 0640);
}

TEST_CASE("a save by another user keeps the group, or else gives no group more") {
  if (geteuid() != 0) SKIP("only root can be other users");
  const testing::Folder folder;
  chmod((folder / ".").c_str(), 0777);
  const auto path = folder.write("m.pt", "old");
  REQUIRE(chown(path.c_str(), owner, team) == 0);
  chmod(path.c_str(), 0660);
  REQUIRE(saves_as(colleague, {team}, path));
  CHECK(status_of(path).st_gid == team);
  CHECK((status_of(path).st_mode & ACCESSPERMS) == 0660);

  chmod(path.c_str(), GENERATE(0660, 0604));
  REQUIRE(saves_as(colleague, {}, path));
  CHECK((status_of(path).st_mode & ACCESSPERMS) == 0600);
}

TEST_CASE("a path with a NUL is no other path") {
  const testing::Folder folder;
  save(1, folder / "m.pt");
  CHECK_ERROR(argument, "NUL", save(2, folder / "m.pt\0.new"s));
  CHECK_ERROR(argument, "NUL", load(folder / "m.pt\0.new"s));
  CHECK(load(folder / "m.pt").as<int>() == 1);
}

TEST_CASE("an open file with no name cannot be replaced") {
  const testing::Folder folder;
  const int removed = open(folder.write("m.pt", "old").c_str(), O_RDWR);
  const auto through = [](int file) { return "/proc/self/fd/" + std::to_string(file); };
  std::filesystem::remove(folder / "m.pt");
  for (const int file : {removed, memfd_create("m", 0)}) {
    CHECK_ERROR(argument, "an open file with no name", save(1, through(file)));
    close(file);
  }
  CHECK(folder.size() == 0);
}

TEST_CASE("a file that is mounted on its own says so") {
  const testing::Folder folder;
  const auto real = folder.write("real.pt", "old");
  const auto path = folder.write("m.pt", "");
  const auto mounts = [&] {
    return unshare(CLONE_NEWNS) == 0 &&
           mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
           mount(real.c_str(), path.c_str(), nullptr, MS_BIND, nullptr) == 0;
  };
  if (!testing::holds_in_child(mounts)) SKIP("this user cannot mount");
  CHECK(testing::holds_in_child([&] {
    return mounts() &&
           testing::message_of([&] { save(1, path); }).ends_with("mount its folder instead");
  }));
  CHECK(testing::bytes_of(real) == "old");
}

TEST_CASE("a file past `ulimit -f` is an error, and the old one stays") {
  const testing::Folder folder;
  save(1, folder / "file");
  CHECK(testing::holds_in_child([&] {
    const rlimit file_size{4096, 4096};
    setrlimit(RLIMIT_FSIZE, &file_size);
    const std::string error =
        testing::message_of([&] { save(std::string(9000, 'x'), folder / "file"); });
    return error.find("ulimit -f") != std::string::npos;
  }));
  CHECK(load(folder / "file").as<int>() == 1);
}
