#pragma once

// Indexed tar shards, for `tar_shards` and for the images in them.

#include <hodcart/detail/block_store.hpp>
#include <hodcart/detail/file_system.hpp>
#include <hodcart/detail/fingerprint.hpp>
#include <hodcart/tar_shards.hpp>

namespace hodcart::detail {

/// A file in a shard.
struct ShardMember {
  static constexpr std::int64_t symbolic_link = -1;  // In place of a size.
  static constexpr std::int64_t sparse = -2;

  std::string_view name;
  /// The text of a label or a number; for JSON, its keys that may be a label; for an unusual
  /// extension, a NUL and the first bytes.
  std::string_view note;
  std::int64_t offset = 0;  // In the tar, once it is decompressed.
  std::int64_t size = 0;
};

/// All that one pass over a shard finds.
struct ShardIndex {
  struct Entry {
    std::int64_t offset;
    std::int64_t size;
    std::int64_t name_end;  // In `text`, where each name is followed by its note.
    std::int64_t note_end;
  };

  [[nodiscard]] ShardMember operator[](std::size_t member) const {
    const Entry& entry = entries[member];
    const std::int64_t start = member == 0 ? 0 : entries[member - 1].note_end;
    const std::string_view all = text;
    return {all.substr(start, entry.name_end - start),
            all.substr(entry.name_end, entry.note_end - entry.name_end), entry.offset, entry.size};
  }

  bool is_compressed = false;
  std::vector<Entry> entries;
  std::string text;
};

/// Which member of an example a dataset wants.
struct MemberRule {
  std::string name;
  /// How well a member fits, given what follows its key in lower case. The lowest is taken.
  std::function<std::optional<int>(std::string_view field, const ShardMember& member)> rank;
  std::string way_out{};  // Where two fit equally.
  bool is_read = true;    // Or only its note is.
  std::int64_t most_bytes = std::numeric_limits<std::int64_t>::max();
};

struct ExampleRules {
  std::vector<MemberRule> members;
  /// Leaves out the keys that have no wanted member, and orders the others by their first rule's.
  bool needs_a_member = false;
  std::string json_key{};  // One more for the notes.
};

/// The keys of a JSON member that every note has. The first is the clearest.
inline constexpr std::array<std::string_view, 9> label_keys{
    "label",       "cls",      "class",       "class_id", "class_idx",
    "class_index", "label_id", "category_id", "target"};

/// A whole number as people write a label: "3", " 3\r\n" or "3.0".
std::optional<std::int64_t> whole_number_in(std::string_view text);

/// The shards that some paths stand for.
std::vector<File> open_shards(const std::vector<std::filesystem::path>& paths,
                              std::string_view function);
/// What follows the keys of a shard's members, such as "jpg", in the order of their first use.
std::vector<std::string> member_names(const File& shard);

/// The examples of some shards. Any thread may use it.
class Shards {
 public:
  /// Throws Error, with the path, for a bad shard.
  Shards(const std::vector<std::filesystem::path>& paths, ExampleRules rules,
         const TarShardOptions& options, std::string_view function);
  Shards(const Shards&) = delete;
  Shards& operator=(const Shards&) = delete;

  [[nodiscard]] std::int64_t size() const { return starts_.back(); }
  [[nodiscard]] const FileFingerprint& fingerprint() const { return fingerprint_; }
  [[nodiscard]] std::shared_ptr<const Blocks> blocks() const { return blocks_; }

  [[nodiscard]] const std::vector<File>& files() const { return files_; }
  void add_provenance(Provenance& provenance) const;

  [[nodiscard]] std::optional<ShardMember> find(std::int64_t example, std::size_t rule) const;
  /// Throws Error if the example lacks it.
  [[nodiscard]] ShardMember member(std::int64_t example, std::size_t rule) const;
  /// "shard.tar/member", of that rule's or else of the example's first.
  [[nodiscard]] std::string path_of(std::int64_t example, std::size_t rule) const;
  /// The row has a field for each rule. It writes those that are read, which are text fields.
  void write_members(Row& row, const Dataset& owner) const;
  void expect(std::int64_t example) const noexcept;
  void fetch_ahead(std::int64_t example, Fetching& fetching) const;
  /// Throws Error if the example's shard has changed.
  void check(std::int64_t example) const { files_[shard_of(example)].check(); }

 private:
  [[nodiscard]] std::size_t shard_of(std::int64_t example) const;
  [[nodiscard]] std::span<const std::int32_t> members_of(std::int64_t example) const;
  /// It is 0 for a member that is missing, too large or not read.
  [[nodiscard]] std::int64_t bytes_read(std::size_t shard, std::int64_t example,
                                        std::size_t rule) const;
  [[nodiscard]] BlockCache::InMemory decompress(std::size_t shard) const;
  void make_blocks(std::optional<std::int64_t> cache_bytes);

  ExampleRules rules_;
  std::vector<File> files_;
  std::vector<ShardIndex> indices_;
  std::vector<std::int64_t> starts_{0};  // Of each shard's examples, and then their number.
  /// For each example, the member of each rule or -1, and then its first member.
  std::vector<std::int32_t> members_;
  FileFingerprint fingerprint_;
  std::shared_ptr<const Schema> schema_;
  std::optional<BlockStore> store_;  // If any shard is compressed.
  std::shared_ptr<const Blocks> blocks_;
};

}  // namespace hodcart::detail
