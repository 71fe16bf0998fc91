#include <hodcart/detail/file_list.hpp>
#include <hodcart/detail/provenance.hpp>
#include <hodcart/detail/remote.hpp>
#include <hodcart/detail/row_access.hpp>
#include <hodcart/detail/schema.hpp>
#include <hodcart/file_dataset.hpp>

namespace hodcart {
namespace detail {
namespace {

/// The file that each example of a manifest names.
struct NamedFile {
  [[nodiscard]] std::string path_in(const Example& example) const {
    const std::string_view name = example.text(field);
    if (name.empty()) fail_damaged("its field ", quote(field), " names no file");
    return path_below(root, name);
  }

  std::string field;
  std::filesystem::path root;
};

/// It only adds what a stored pass has to know: which versions the files have.
class WithFiles final : public BuiltIn<DatasetWrapper> {
 public:
  WithFiles(std::shared_ptr<const Dataset> mapped, std::shared_ptr<const Dataset> manifest,
            NamedFile files)
      : BuiltIn(std::move(mapped), Role::select),
        manifest_(std::move(manifest)),
        files_(std::move(files)) {}

  [[nodiscard]] std::shared_ptr<const Blocks> blocks() const override { return inner().blocks(); }
  [[nodiscard]] std::string name_of(std::int64_t index) const override {
    const std::string path = path_at(index);
    return path.empty() ? manifest_->name_of(index) : path;
  }
  void fetch_ahead(std::int64_t index, std::int64_t epoch, Fetching& fetching) const override {
    manifest_->fetch_ahead(index, epoch, fetching);
    if (is_address(files_.root.native())) fetching.want_file(path_at(index));
  }
  void add_provenance(Provenance& provenance) const override {
    inner().add_provenance(provenance);
    const auto write_version = [this](const Example& in, Row& out) {
      const FileVersion version = version_or_none(files_.path_in(in));
      const std::uint64_t hash = Hasher().add(version.size, version.stamp).value();
      out.span<std::int64_t>(0)[0] = static_cast<std::int64_t>(hash);
    };
    const at::Tensor versions = column(
        with_fields(paths_, {{files_.field, at::kLong, {}}}, write_version), files_.field,
        {.on_error = OnError::skip, .max_skipped = size(), .on_skip = [](const SkippedExample&) {
         }});
    provenance.paths.add(files_.root.native());
    provenance.versions.add(
        std::string_view(static_cast<const char*>(versions.const_data_ptr()), versions.nbytes()));
  }

 private:
  /// Empty, if the manifest's own row is at fault, or depends on the epoch.
  [[nodiscard]] std::string path_at(std::int64_t index) const try {
    if (manifest_->changes_with_epoch()) return {};
    const auto bytes = example(*paths_, index)[files_.field].as<at::Tensor>();
    const std::string_view name(static_cast<const char*>(bytes.const_data_ptr()), bytes.nbytes());
    return name.empty() ? "" : path_below(files_.root, name);
  } catch (const Error&) {
    return {};
  }

  void write(Row& row) const override {
    RowAccess::pass_on(row, {inner(), row.index(), row.epoch()});
  }

  std::shared_ptr<const Dataset> manifest_;
  NamedFile files_;
  std::shared_ptr<const Dataset> paths_ = select_fields(manifest_, {files_.field});
};

}  // namespace
}  // namespace detail

std::shared_ptr<Dataset> with_files(std::shared_ptr<const Dataset> dataset, const std::string& path,
                                    const std::string& bytes, const std::filesystem::path& root) {
  using namespace detail;
  const Schema schema(present(dataset).fields());
  const CheckedField& names = schema[schema.index_of(path)];
  if (!names.is_text() || names.is_text_list)
    fail("with_files needs a field of text, not ", describe(names));
  std::string folder = given_path(root.empty() ? std::filesystem::current_path() : root);
  if (!is_web_address(folder) &&
      !naming([&] { return folder; }, [&] { return is_folder(folder); })) {
    fail_not_found(printable(folder), ": there is no such folder");
  }

  if (!is_address(folder)) forget_named_objects();
  const NamedFile files{path, absolute_path(folder)};
  const auto read = [files](const Example& in, Row& out) {
    read_whole_file(files.path_in(in),
                    [&](std::int64_t size) { return out.uninitialized_text(0, size); });
  };
  // A file's size is nobody's idea of a length, so those of the manifest stay.
  const MapOptions options{
      .version = "with_files " + path, .is_constant = true, .keeps_lengths = true};
  auto mapped = with_fields(dataset, {bytes_field(bytes)}, read, options);
  return std::make_shared<WithFiles>(std::move(mapped), std::move(dataset), files);
}

}  // namespace hodcart
