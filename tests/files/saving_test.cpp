#include <sys/resource.h>

#include <csignal>
#include <hodcart/files.hpp>

#include "support/child.hpp"
#include "support/folder.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using testing::bytes_of;
namespace fs = std::filesystem;

TEST_CASE("the extension picks the format, and serialize gives the same bytes") {
  const testing::Folder folder;
  const Dict value{{"w", at::ones({300'000})}};
  for (const auto& [name, format] :
       {std::pair("a.T7", Format::t7), std::pair("a.safetensors", Format::safetensors),
        std::pair("a.npz", Format::npz), std::pair("a.pth.tar", Format::torch)}) {
    save(value, folder / name);
    CHECK((bytes_of(folder / name) == serialize(value, {.format = format})));
  }
}

TEST_CASE("a save that fails leaves the old file and no litter") {
  const testing::Folder folder;
  const fs::path path = folder.write("m.t7", "old");
  CHECK_ERROR(unsupported, "m.t7: \"1\" is none", save(List{at::ones({1 << 20}), Value()}, path));
  CHECK(testing::holds_in_child([&] {
    std::signal(SIGXFSZ, SIG_IGN);
    const rlimit full{1000, 1000};
    setrlimit(RLIMIT_FSIZE, &full);
    return testing::message_of([&] {
             save(std::string(5000, 'x'), path);
           }).find("cannot write it") != std::string::npos;
  }));
  CHECK_ERROR(not_found, "No such file or directory", save(1, folder / "absent/m.pt"));
  CHECK_ERROR(argument, "a folder", save(1, folder / "."));
  CHECK_ERROR(argument, "not a regular file", save(1, "/dev/null"));
  CHECK(bytes_of(path) == "old");
  CHECK(folder.size() == 1);
}

TEST_CASE("a read-only folder or file is an error") {
  const testing::Folder folder;
  fs::create_directory(folder / "locked");
  fs::permissions(folder / "locked", fs::perms(0555));
  fs::permissions(folder / ".", fs::perms::all);
  fs::permissions(folder.write("locked.pt", "old"), fs::perms(0444));
  CHECK(testing::holds_in_child([&] {
    constexpr uid_t nobody = 65534;
    if (geteuid() == 0 && seteuid(nobody) != 0) return false;
    return testing::message_of([&] {
             save(1, folder / "locked/m.pt");
           }).ends_with("Permission denied") &&
           testing::message_of([&] {
             save(1, folder / "locked.pt");
           }).ends_with("Permission denied");
  }));
}

TEST_CASE("a save goes through a symbolic link and keeps the permissions") {
  const testing::Folder folder;
  fs::create_symlink("real.pt", folder / "last.pt");
  save(1, folder / "last.pt");
  fs::permissions(folder / "real.pt", fs::perms(0640));
  save(2, folder / "last.pt");
  CHECK(fs::is_symlink(folder / "last.pt"));
  CHECK(load(folder / "real.pt").as<int>() == 2);
  CHECK(fs::status(folder / "real.pt").permissions() == fs::perms(0640));
  fs::create_symlink("loop", folder / "loop");
  CHECK_ERROR(argument, "loop", save(1, folder / "loop"));
}

TEST_CASE("a mapped tensor is private, and outlives a save over its file") {
  const testing::Folder folder;
  const fs::path path = folder / GENERATE("m.pt", "m.safetensors");
  save(Dict{{"w", at::ones({100'000})}}, path);
  const Value mapped = load(path, {.mmap = true});
  testing::check_contains(bytes_of("/proc/self/maps"), path);
  mapped["w"].as<at::Tensor>()[0].add_(1);
  CHECK(testing::total(load(path)["w"].as<at::Tensor>()) == 100'000);
  save(mapped, path);
  save(Dict{{"w", at::zeros({1})}}, path);
  CHECK(testing::total(mapped["w"].as<at::Tensor>()) == 100'001);
  CHECK(load(path, {.device = at::kMeta})["w"].as<at::Tensor>().is_meta());
}

TEST_CASE("two saves to one path leave one of the two, at every moment") {
  const testing::Folder folder;
  const auto filled = [](char letter) { return std::string(600'000, letter); };
  save(filled('a'), folder / "m.pt");
  const auto keep_saving = [&](char letter) {
    for (int i = 0; i < 10; ++i) save(filled(letter), folder / "m.pt");
  };
  {
    const std::jthread first(keep_saving, 'a');
    const std::jthread second(keep_saving, 'b');
    for (int i = 0; i < 40; ++i) {
      const auto text = load(folder / "m.pt").as<std::string>();
      REQUIRE((text == filled(text[0])));
    }
  }
  CHECK(folder.size() == 1);
}

TEST_CASE("200 saves that are killed at random moments leave 200 whole files") {
  if (testing::under_sanitizer) SKIP("forking a sanitized process 200 times is slow");
  const testing::Folder folder;
  const std::string payload(2'000'000, 'x');
  save(List{0, payload}, folder / "m.pt");
  std::set<int> versions;
  auto pause = std::chrono::microseconds(1000);
  for (int round = 1; round <= 200; ++round) {
    const pid_t child = fork();
    if (child == 0) {
      for (;;) save(List{round, payload}, folder / "m.pt");
    }
    std::this_thread::sleep_for(pause);
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
    const Value left = load(folder / "m.pt");
    REQUIRE((left[1].as<std::string>() == payload));
    versions.insert(left[0].as<int>());
    // The pause wanders around the length of one save, so that kills fall on both sides of its end.
    pause = left[0].as<int>() == round ? pause * 3 / 4 : pause * 5 / 4;
  }
  CHECK(versions.size() > 10);
  CHECK(versions.size() < 190);
}
