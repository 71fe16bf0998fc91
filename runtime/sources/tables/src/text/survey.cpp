#include "survey.hpp"

#include <deque>
#include <hodcart/pool.hpp>

#include "../unite.hpp"

namespace hodcart::detail {
namespace {

Column with_type(Column column, const CellCensus& census, const TextFile& file,
                 const TableRequest& request) {
  const ColumnType found = census.type(column.name, request.use_of(column.name), file.format());
  column.type.kind = found.kind;
  column.type.dtype = found.dtype;
  column.spells_numbers = file.may_lack_columns() && census.has_only_numbers();
  return column;
}

class Survey {
 public:
  Survey(std::span<const SurveyedFile> files, const TableRequest& request, EarlyBlocks& early)
      : files_(files), request_(request), early_(early), pool_(workers_for(files)) {}

  Guess run() && {
    for (const SurveyedFile& own : files_) {
      try {
        cut(own);
      } catch (...) {
        add_parsed(0);  // An earlier line may be the true cause.
        throw;
      }
    }
    add_parsed(0);
    settle();
    return std::move(guess_);
  }

 private:
  /// A part on its way through a worker or, without a text, the end of a file.
  struct Parsing {
    TextFile& file;
    std::size_t number = 0;
    TextSpan span{};
    std::optional<SpanText> text{};
    std::shared_ptr<const std::vector<Column>> likely{};
    std::unique_ptr<TextPart> part{};
    std::exception_ptr failure{};
  };
  struct Ended {
    TextFile& file;
    std::vector<Column> columns;
    std::vector<std::size_t> column_indices;  // Among the censuses.
  };

  static int workers_for(std::span<const SurveyedFile> files) {
    std::int64_t parts = 0;
    for (const SurveyedFile& own : files) parts += 1 + (own.file.text_bytes() >> 20);
    return parts < 2 ? 0 : static_cast<int>(std::min<std::int64_t>(default_workers(), parts));
  }

  void cut(const SurveyedFile& own) {
    TextFile& file = own.file;
    std::shared_ptr<const std::vector<Column>> likely = likely_columns(own);
    for (std::size_t number = 0;; ++number) {
      auto next = in_file(file.source, [&] { return file.cut_next(); });
      if (!next) break;
      auto parsing =
          std::make_shared<Parsing>(file, number, next->first, std::move(next->second), likely);
      if (!has_guessed_) {
        in_file(file.source, [&] { guess_from(own, *parsing); });
        likely = likely_columns(own);
        continue;
      }
      in_flight_.emplace_back(parsing, pool_.submit(share([this, parsing] { parse(*parsing); })));
      add_parsed(2 * pool_.workers());
    }
    in_flight_.emplace_back(std::make_shared<Parsing>(file), Future<void>());
  }

  void guess_from(const SurveyedFile& own, Parsing& first) {
    add_parsed(0);
    TextFile& file = own.file;
    const std::unique_ptr<TextPart> part = file.parse(std::move(*first.text), first.span, true);
    part->finish_census({});
    file.add(first.span, *part);
    if (part->rows == 0) return;
    has_guessed_ = true;
    try {
      for (SurveyedColumn& found : file.found()) {
        own_columns_.push_back(with_type(std::move(found.column), found.census, file, request_));
      }
      std::vector<Column> columns = own_columns_;
      add_partitions(columns, own.partitions);
      guess_.layout.emplace(std::move(columns), request_.options);
    } catch (const Error&) {
      return;  // The rest of the text may settle it, or else the error comes again.
    }
    first.likely = likely_columns(own);
    offer(first, *part);
  }

  /// The file's columns in the order and with the types of the guess, if it has them.
  std::shared_ptr<const std::vector<Column>> likely_columns(const SurveyedFile& own) {
    if (!guess_.layout) return nullptr;
    std::optional<std::vector<Column>> columns = own.file.columns_like(own_columns_);
    if (!columns) return nullptr;
    add_partitions(*columns, own.partitions);
    if (columns->size() != guess_.layout->columns.size()) return nullptr;
    return guess_.columns[&own.file] =
               std::make_shared<const std::vector<Column>>(std::move(*columns));
  }

  void offer(const Parsing& parsing, TextPart& part) const {
    if (!parsing.likely || part.rows == 0) return;
    early_.offer({&parsing.file, parsing.number}, part,
                 {parsing.file.source, *parsing.likely, *guess_.layout},
                 parsing.span.end - parsing.span.begin);
  }

  void parse(Parsing& parsing) const noexcept try {
    parsing.part = parsing.file.parse(std::move(*parsing.text), parsing.span, true);
    offer(parsing, *parsing.part);
    parsing.part->finish_census(parsing.likely ? std::span(*parsing.likely)
                                               : std::span<const Column>());
  } catch (...) {
    parsing.failure = std::current_exception();
  }

  /// Adds parts to their files in order, until that many are left.
  void add_parsed(int left) {
    while (std::ssize(in_flight_) > left) {
      auto [parsing, job] = std::move(in_flight_.front());
      in_flight_.pop_front();
      if (job.valid()) job.get();
      try {
        in_file(parsing->file.source, [&] { add(*parsing); });
      } catch (...) {
        in_flight_.clear();
        throw;
      }
    }
  }

  void add(Parsing& parsing) {
    if (parsing.failure) std::rethrow_exception(parsing.failure);
    TextFile& file = parsing.file;
    if (parsing.part) return file.add(parsing.span, *parsing.part);
    const std::vector<SurveyedColumn> found = file.end_survey();
    Ended& ended = ended_.emplace_back(file);
    for (const SurveyedColumn& own : found) ended.columns.push_back(own.column);
    ended.column_indices = names_.indices_for(ended.columns);
    for (std::size_t i = 0; i < found.size(); ++i) {
      if (ended.column_indices[i] == censuses_.size()) censuses_.emplace_back();
      censuses_[ended.column_indices[i]].merge(found[i].census, &file.source);
    }
  }

  void settle() {
    for (auto& [file, columns, column_indices] : ended_) {
      for (std::size_t i = 0; i < columns.size(); ++i) {
        columns[i] = with_type(std::move(columns[i]), censuses_[column_indices[i]], file, request_);
      }
      naming_file(file.source, [&] { file.settle(std::move(columns)); });
    }
  }

  std::span<const SurveyedFile> files_;
  const TableRequest& request_;
  EarlyBlocks& early_;
  bool has_guessed_ = false;
  std::vector<Column> own_columns_;  // Those of the guess that no folder gives.
  Guess guess_;
  NameIndex names_;
  std::vector<CellCensus> censuses_;  // Over all files.
  std::vector<Ended> ended_;
  std::deque<std::pair<std::shared_ptr<Parsing>, Future<void>>> in_flight_;
  Pool pool_;  // It is last, so that its jobs end before what they use.
};

}  // namespace

bool Guess::holds_for(std::span<const Column> united) const {
  const auto is_same_field = [](const Column& a, const Column& b) {
    return a.name == b.name && a.type == b.type && a.classes == b.classes;
  };
  if (!layout || !std::ranges::equal(layout->columns, united, is_same_field)) return false;
  // A key that a file lacks was read as null under any spelling.
  const auto was_read_well = [](const Column& likely, const Column& own) {
    return own.origin == Column::Origin::absent ||
           (own.origin == likely.origin && own.path == likely.path &&
            own.type.kind == likely.type.kind);
  };
  return std::ranges::all_of(columns, [&](const auto& entry) {
    return !entry.first->has_rows() ||
           std::ranges::equal(*entry.second, entry.first->columns, was_read_well);
  });
}

Guess survey_texts(std::span<const SurveyedFile> files, const TableRequest& request,
                   EarlyBlocks& early) {
  return Survey(files, request, early).run();
}

}  // namespace hodcart::detail
