"""Joining rows: a later command's with a folder's earlier ones, and those of several folders."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tempo_bench.results.files import published_beside
from tempo_bench.results.reads import MISSING, Reads, inputs_of
from tempo_bench.results.rows import Row
from tempo_bench.util.names import digest


def superseded(
    old: list[Row], new: list[Row], is_outdated: Callable[[Row], bool]
) -> tuple[list[Row], list[Row]]:
    """The rows after `new` ones join the `old`, and the old ones that are displaced.

    An old row goes if it `is_outdated`, or if a new row has its names and other settings.
    """
    variants = {row.slot: row.variant for row in new}
    cells = {row.cell: row for row in new}
    kept, displaced = [], []
    for row in old:
        same_settings = variants.get(row.slot, row.variant) == row.variant
        newer = cells.get(row.cell, row)  # a study may keep its name and change its conditions
        same_conditions = newer.test_set_id == row.test_set_id or newer.conditions == row.conditions
        if same_settings and same_conditions and not is_outdated(row):
            kept.append(row)
        else:
            displaced.append(row)
    # A displaced yardstick stays, unlisted, while another row needs it for its skills.
    test_sets = {row.test_set_id for row in kept + new if not row.yardstick}
    kept += [
        row.updated(asked_for=False)
        for row in displaced
        if row.yardstick and row.test_set_id in test_sets and not is_outdated(row)
    ]
    return _distinct(kept + new), displaced


def merge(sources: Mapping[str, list[Row]]) -> list[Row]:
    """Rows from several places, by the name of each place.

    Conditions and models that share a name but not their settings get different names. So do the
    models of a cell that had different budgets.
    """
    rows = [row.updated(source=name) for name, part in sources.items() for row in part]
    rows = _distinct(_with_reads_in_variants(rows))

    marks = _marks(rows, "condition", "cell", "test_set_id", ["episodes", "source"])
    rows = [_marked(row, "condition", marks) for row in rows]

    competitors = [row for row in rows if not row.yardstick]
    marks = _marks(competitors, "model", "cell", "presentations", ["presentations"])
    rows = [row if row.yardstick else _marked(row, "model", marks) for row in rows]

    marks = _marks(rows, "model", "slot", "variant", ["source"])
    return [_marked(row, "model", marks) for row in rows]


def with_published(rows: list[Row]) -> list[Row]:
    """One folder's rows, merged with the published runs that can be compared with them."""
    return merge({"": rows + published_beside(rows)})


def _with_reads_in_variants(rows: list[Row]) -> list[Row]:
    """A user's model that read other contents in another source is another variant."""
    reads: dict[Any, dict[str, Reads]] = defaultdict(lambda: defaultdict(dict))
    for row in rows:
        files = inputs_of(row.reads, listings=False)
        present = {name: found for name, found in files.items() if found != MISSING}
        reads[row.slot][row.source] |= present
    disputed = {
        slot for slot, by_source in reads.items() if len(set(map(digest, by_source.values()))) > 1
    }
    return [
        row.updated(variant=digest([row.variant, reads[row.slot][row.source]]))
        if row.slot in disputed
        else row
        for row in rows
    ]


def _marks(
    rows: list[Row], name: str, group: str, identity: str, candidates: list[str]
) -> dict[str, str]:
    """For each name that stands for several things, the field that tells them apart.

    The arguments are attributes of a row. Rows of one `group` that differ in `identity` clash.
    The first of `candidates` that differs as much tells them apart, or else `identity` itself.
    """
    groups = defaultdict(list)
    for row in rows:
        groups[getattr(row, group)].append(row)
    marks = {}
    for members in groups.values():
        count = _count_values(members, identity)
        if count > 1:
            telling = [field for field in candidates if _count_values(members, field) == count]
            for row in members:
                marks[getattr(row, name)] = telling[0] if telling else identity
    return marks


def _count_values(rows: list[Row], field: str) -> int:
    return len({getattr(row, field) for row in rows})


def _marked(row: Row, name: str, marks: Mapping[str, str]) -> Row:
    """The row with its mark, if it needs one, in brackets after the field `name`."""
    text = getattr(row, name)
    if text not in marks:
        return row
    value = getattr(row, marks[text])
    mark = f"{value:,} {marks[text]}" if isinstance(value, int) else value
    return row.updated(**{name: f"{text} ({mark})"})


def _distinct(rows: Iterable[Row]) -> list[Row]:
    """Each run once. A later row stands for it, unless that one failed and the earlier did not."""
    found: dict[Any, Row] = {}
    for row in rows:
        key = row.slot, row.variant, row.seed
        if earlier := found.get(key):
            best = earlier if (earlier.status, row.status) == ("ok", "failed") else row
            found[key] = best.updated(asked_for=earlier.asked_for or row.asked_for)
        else:
            found[key] = row
    return list(found.values())
