#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <vector>

namespace hodcart::detail {

/// Lists the images below some folders, through symbolic links. Throws Error.
class ImageTree {
 public:
  struct Listing {
    std::vector<std::string> folders;
    std::vector<std::string> images;
    bool has_other_files = false;
  };
  /// Keyed by the path as text, because that is how torchvision orders the folders of a class.
  using ImagesByFolder = std::map<std::string, std::vector<std::string>>;

  /// `expected` says what the root should hold. Without `extensions`, every image counts.
  ImageTree(const std::filesystem::path& root, std::string_view expected,
            const std::vector<std::string>& extensions = {});

  /// Absolute, so that a chdir does no harm.
  [[nodiscard]] const std::filesystem::path& root() const { return root_; }
  /// Sorted, and without what is hidden.
  const Listing& list(const std::filesystem::path& folder);
  /// Each folder counts once. `folder` is the root or lies in it.
  ImagesByFolder below(const std::filesystem::path& folder);

 private:
  [[nodiscard]] bool is_image(const std::filesystem::path& folder, const std::string& name) const;
  [[nodiscard]] bool leads_to(const std::filesystem::path& from, const std::filesystem::path& goal,
                              std::set<std::string>& seen);
  [[nodiscard]] bool is_in_other_class(const std::filesystem::path& real,
                                       const std::filesystem::path& top);
  void walk(const std::filesystem::path& folder, const std::filesystem::path& top,
            std::set<std::string>& seen, ImagesByFolder& found);

  std::filesystem::path root_;
  std::set<std::string> extensions_;
  std::map<std::string, Listing> listings_;  // By real path.
  std::set<std::string> tops_;               // The real paths of the root's folders.
};

}  // namespace hodcart::detail
