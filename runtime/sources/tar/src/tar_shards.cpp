#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <hodcart/detail/provenance.hpp>
#include <hodcart/detail/shards.hpp>

namespace hodcart {
namespace detail {
namespace {

std::vector<Field> member_fields(const std::vector<std::string>& members,
                                 const std::vector<std::string>& numbers) {
  if (members.empty()) fail("tar_shards needs the name of at least one member, such as \"jpg\"");
  std::vector<Field> fields;
  for (const std::string& member : members) {
    std::string name = member.substr(0, member.find(';'));
    if (name.starts_with('.')) name.erase(0, 1);
    fields.push_back(std::ranges::count(numbers, name) > 0 ? Field{name, at::kLong, {}}
                                                           : bytes_field(name));
  }
  for (const std::string& name : numbers) {
    if (std::ranges::count(fields, name, &Field::name) == 0) {
      fail(quote(name), " is among the numbers, but not among the members");
    }
  }
  return fields;
}

ExampleRules rules_for(const std::vector<std::string>& members, const std::vector<Field>& fields) {
  ExampleRules rules;
  for (std::size_t i = 0; i < members.size(); ++i) {
    std::vector<std::string> choices;
    boost::split(choices, boost::to_lower_copy(members[i], std::locale::classic()),
                 boost::is_any_of(";"));
    for (std::string& choice : choices) {
      if (choice.starts_with('.')) choice.erase(0, 1);
    }
    rules.members.push_back(
        {.name = "member " + quote(members[i]),
         .rank = [choices](std::string_view field, const ShardMember&) -> std::optional<int> {
           const auto found = std::ranges::find(choices, field);
           if (found == choices.end()) return std::nullopt;
           return found - choices.begin();
         },
         .is_read = fields[i].extent == Extent::ragged});
  }
  return rules;
}

class TarShards final : public BuiltIn<> {
 public:
  TarShards(const std::vector<std::filesystem::path>& paths,
            const std::vector<std::string>& members, const TarShardOptions& options)
      : fields_(member_fields(members, options.numbers)),
        shards_(paths, rules_for(members, fields_), options, "tar_shards") {
    if (size() == 0)
      fail("the shards have no members with names such as 0001.", printable(fields_[0].name));
    for (std::size_t i = 0; i < fields_.size(); ++i) {
      std::int64_t example = 0;
      while (example < size() && !shards_.find(example, i)) ++example;
      if (example < size()) continue;
      fail("no example of the shards has a member ", quote(members[i]), "; their first is ",
           printable(shards_.path_of(0, i)));
    }
  }

  [[nodiscard]] std::int64_t size() const override { return shards_.size(); }
  [[nodiscard]] std::vector<Field> fields() const override { return fields_; }
  [[nodiscard]] bool is_constant() const override { return true; }
  [[nodiscard]] std::vector<File> files() const override { return shards_.files(); }
  [[nodiscard]] std::string fingerprint() const override { return shards_.fingerprint().text(); }
  void add_provenance(Provenance& provenance) const override {
    provenance.add_fields(fields_);
    shards_.add_provenance(provenance);
  }
  [[nodiscard]] std::string name_of(std::int64_t index) const override {
    return shards_.path_of(index, 0);
  }
  void expect(std::int64_t index) const noexcept override { shards_.expect(index); }
  void fetch_ahead(std::int64_t index, std::int64_t /*epoch*/, Fetching& fetching) const override {
    shards_.fetch_ahead(index, fetching);
  }
  [[nodiscard]] std::shared_ptr<const Blocks> blocks() const override { return shards_.blocks(); }

 private:
  void write(Row& row) const override {
    shards_.write_members(row, *this);
    for (std::size_t i = 0; i < fields_.size(); ++i) {
      if (fields_[i].extent == Extent::ragged || !row.wants(i)) continue;
      const ShardMember member = shards_.member(row.index(), i);
      const std::optional<std::int64_t> number = whole_number_in(member.note);
      if (!number) fail_damaged(quote(member.name), " does not hold a whole number");
      row.uninitialized_span<std::int64_t>(i)[0] = *number;
    }
  }

  std::vector<Field> fields_;
  Shards shards_;
};

}  // namespace
}  // namespace detail

std::shared_ptr<Dataset> tar_shards(const std::vector<std::filesystem::path>& shards,
                                    const std::vector<std::string>& members,
                                    const TarShardOptions& options) {
  return std::make_shared<detail::TarShards>(shards, members, options);
}

}  // namespace hodcart
