"""Results as text: for the terminal, for a comparison with an older run, and for the docs."""

import re
from itertools import groupby

from results import Results, Row, Target


def number(value: float) -> str:
    if value >= 999.5e6:
        return f"{float(f'{value:.3g}') / 1e6:,.0f} M"
    if value >= 1e6:
        return f"{value / 1e6:.3g} M"
    return (
        f"{float(f'{value:.3g}'):,.0f}"
        if value >= 100
        else f"{value:.3g}"
        if value >= 0.001
        else "0"
    )


def cell(row: Row, contender: str) -> str:
    if contender not in row.samples:
        return ""
    spread = round(100 * row.spread(contender))
    return number(row.median(contender)) + (f" ±{spread}%" if spread else "")


def published_cell(row: Row, contender: str) -> str:
    is_swamped = contender in row.samples and row.spread(contender) >= 0.5
    return "unsteady" if is_swamped else cell(row, contender)


def cell_with_interval(row: Row, contender: str) -> str:
    low, high = map(number, row.interval(contender))
    return number(row.median(contender)) + ("" if low == high else f" ({low} to {high})")


def verdict(row: Row, target: Target) -> str:
    outcome = "met" if row.meets(target) else "missed"
    if not target.rivals:
        return f"at {'least' if row.higher_is_better else 'most'} {number(target.bound)}: {outcome}"
    rival = row.best_of(target.rivals)
    lead = row.lead(target.subject, rival)
    subject = "" if target.subject == "hodcart" else f"{target.subject}: "
    if target.bound < 1 and not row.higher_is_better:
        limit = f"at most {1 / target.bound:.3g}"
        return f"{subject}{1 / lead:.2f}× the cost of {rival} ({limit}: {outcome})"
    return f"{subject}{lead:.2f}× {rival} (at least {target.bound:.3g}: {outcome})"


def terminal_lines(row: Row) -> str:
    cells = ", ".join(f"{name} {cell(row, name)}" for name in row.samples)
    verdicts = "".join(f"\n    {verdict(row, target)}" for target in row.targets)
    return f"{row.work} [{row.unit}]\n    {cells}{verdicts}"


def changes(old: Results, new: Results) -> list[str]:
    """The medians that moved by more than 5% and by more than twice the two runs' spread."""
    lines = []
    before = {(row.suite, row.work): row for row in old.rows}
    for row in new.rows:
        earlier = before.get((row.suite, row.work))
        for name in row.samples:
            if earlier is None or name not in earlier.samples:
                continue
            then, now = earlier.median(name), row.median(name)
            noise = max(0.05, 2 * (earlier.spread(name) + row.spread(name)))
            if abs(now - then) > noise * then and number(now) != number(then):
                way = "better" if (now > then) == row.higher_is_better else "worse"
                lines.append(
                    f"{row.work}, {name}: {number(then)} to {number(now)} {row.unit}, {way}"
                )
    return lines


def table(header: list[str], lines: list[list[str]]) -> str:
    return "".join(
        f"| {' | '.join(cells)} |\n" for cells in [header, ["---"] * len(header), *lines]
    )


def suite_markdown(rows: list[Row]) -> str:
    """One table for each group of rows that have the same contenders."""
    tables = []
    for names, group in groupby(rows, lambda row: list(row.samples)):
        lines = [
            [f"{row.work} ({row.unit})", *(published_cell(row, name) for name in names)]
            for row in group
        ]
        tables.append(table(["", *names], lines))
    return "\n".join(tables)


def study_markdown(rows: list[Row]) -> str:
    """One table for each measurement, with a line for each case."""
    tables: dict[tuple[str, ...], list[list[str]]] = {}
    for row in rows:
        measurement, _, case = row.work.partition(": ")
        tables.setdefault((f"{measurement} ({row.unit})", *row.samples), []).append(
            [case, *(cell_with_interval(row, name) for name in row.samples)]
        )
    return "\n".join(table(list(header), lines) for header, lines in tables.items())


# These are hodcart itself or a floor, and `safetensors` loads no data.
NO_PEERS = ("hodcart", "C++", "a bare loop", "from ", "plain I/O", "safetensors")
HEADLINES = {
    "jobs with a tensor and a callback": "Small jobs with a tensor and a callback",
    "Fashion-MNIST": "Loading Fashion-MNIST",
    "packed rows of tokens": "Packing tokens into rows",
    "encoding with GPT-2": "Tokenizing text for GPT-2",
    "shuffled rows from Parquet": "A million shuffled rows from Parquet",
    "clicks, hashed": "Two million clicks with 26 hashed categories",
    "photos of 500×375": "Loading JPEG photos, after the first epoch",
    "the classification recipe": "The same with TrivialAugment, erasing and mixing",
    "FLAC to log-mel": "FLAC to Whisper's log-mels",
    "shuffled Parquet": "Shuffled Parquet from a bucket, cold",
    "the full photo recipe": "The photos with that recipe, from Python",
    "packed tokens": "Packed tokens, from Python",
    "Parquet of texts": "120,000 texts from Parquet",
    "load 20,000 tensors of 64 B": "Loading a file of 20,000 tensors",
}


def headline_markdown(rows: list[Row]) -> str:
    lines = []
    for row in rows:
        if row.work not in HEADLINES:
            continue
        rival = row.best_of([name for name in row.samples if not name.startswith(NO_PEERS)])
        speed = f"{row.lead('hodcart', rival):.1f} times {rival}"
        lines.append([HEADLINES[row.work], f"{number(row.median('hodcart'))} {row.unit}", speed])
    return table(["Work", "hodcart", "Speed against the best peer"], lines)


def with_figures(page: str, results: Results) -> str:
    """Rewrite what stands between <!-- figures: NAME --> and <!-- end -->."""

    def section(match: re.Match[str]) -> str:
        name = match[1]
        rows = [row for row in results.rows if row.suite == name]
        if name == "machine":
            facts = results.machine | {f"`{suite}`": run for suite, run in results.runs.items()}
            body = table(["", ""], [[key, value] for key, value in facts.items()])
        elif name == "headlines":
            body = headline_markdown(results.rows)
        else:
            body = study_markdown(rows) if name == "study" else suite_markdown(rows)
        return f"<!-- figures: {name} -->\n{body}<!-- end -->"

    return re.sub(r"<!-- figures: (\w+) -->.*?<!-- end -->", section, page, flags=re.DOTALL)
