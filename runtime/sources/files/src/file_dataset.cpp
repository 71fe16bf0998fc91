#include <hodcart/detail/each_file.hpp>
#include <hodcart/detail/file_list.hpp>
#include <hodcart/detail/fingerprint.hpp>
#include <hodcart/detail/patterns.hpp>
#include <hodcart/detail/provenance.hpp>
#include <hodcart/detail/row_access.hpp>
#include <hodcart/file_dataset.hpp>

namespace hodcart {
namespace detail {
namespace {

class WholeFiles final : public BuiltIn<> {
 public:
  explicit WholeFiles(const std::vector<std::filesystem::path>& patterns) {
    for (const std::filesystem::path& path : find_files(patterns, {.function = "file_dataset"})) {
      const std::filesystem::path absolute = absolute_path(path);
      files_.add(absolute.parent_path(), absolute.filename().native());
    }
    find_versions();
    constexpr std::int64_t samples = 16;
    std::vector<std::int64_t> sizes;
    sizes.reserve(versions_.size());
    for (const FileVersion& version : versions_) sizes.push_back(version.size);
    const auto path_at = [this](std::int64_t index) { return files_.path(index); };
    fingerprint_ =
        concat(size(), " files that hold ",
               digest_of(digest_of(sizes) + digest_of_sampled_files(size(), path_at, samples)));
  }

  [[nodiscard]] std::int64_t size() const override { return files_.size(); }
  [[nodiscard]] std::vector<Field> fields() const override {
    return {bytes_field("bytes"), text_field("path")};
  }
  [[nodiscard]] bool is_constant() const override { return true; }
  [[nodiscard]] std::string fingerprint() const override { return fingerprint_; }
  [[nodiscard]] std::string name_of(std::int64_t index) const override {
    check_index(index, size());
    return files_.path(index);
  }
  void fetch_ahead(std::int64_t index, std::int64_t /*epoch*/, Fetching& fetching) const override {
    fetching.want_file(files_.path(index));
  }
  void add_provenance(Provenance& provenance) const override {
    provenance.recipe.add("file_dataset");
    for (std::int64_t i = 0; i < size(); ++i) provenance.add_file(files_.path(i), versions_[i]);
  }

 private:
  void find_versions() {
    constexpr std::int64_t run = 1024;
    versions_.resize(size());
    for_each_file((size() + run - 1) / run, [&](std::size_t number) {
      const auto first = static_cast<std::int64_t>(number) * run;
      for (std::int64_t i = first; i < std::min(first + run, size()); ++i) {
        const std::string path = files_.path(i);
        versions_[i] = version_or_none(path);
        if (versions_[i] == FileVersion())
          fail_not_found(printable(path), ": there is no such file");
      }
    });
  }

  void write(Row& row) const override {
    const std::string path = files_.path(row.index());
    if (row.wants(1)) row.set_text(1, path);
    if (!row.wants(0)) return;
    try {
      const auto allocate = [&](std::int64_t size) { return row.uninitialized_text(0, size); };
      if (read_whole_file(path, allocate) == versions_[row.index()]) return;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::not_found) throw;
    }
    fail_changed(printable(path),
                 ": it has been changed, replaced or removed since the dataset listed it");
  }

  FileList files_;
  std::vector<FileVersion> versions_;
  std::string fingerprint_;
};

}  // namespace
}  // namespace detail

std::shared_ptr<Dataset> file_dataset(const std::vector<std::filesystem::path>& paths) {
  return std::make_shared<detail::WholeFiles>(paths);
}

}  // namespace hodcart
