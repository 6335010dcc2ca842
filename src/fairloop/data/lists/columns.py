"""What a list file holds beside its lists: their ids, their segments, clicks, and columns to pass on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fairloop.core.errors import FairloopError
from fairloop.core.groups import SURFACE
from fairloop.formats.columns import CARRIED, USUAL_NAMES, Listed, named_columns, plain
from fairloop.formats.table import Table
from fairloop.formats.values import Notation
from fairloop.formats.write import LIST_COLUMNS

_TIMES = f"{USUAL_NAMES['date']} {USUAL_NAMES['timestamp']} dt ds createdat generatedat servedat".split()
# Columns that tell a listener's lists apart, if they vary.
_OF_A_LIST = " ".join(
    [
        *_TIMES,
        "week month request requestid session sessionid list listid slate slateid impressionid surface shelf",
        "placement context query queryid playlistid round fold partition split seed run runid",
    ]
).split()


@dataclass(frozen=True, eq=False)
class ListColumns:
    """Each is a field of the table."""

    ids: tuple[str, ...]  # with the listener, they tell one list from another
    constant: tuple[str, ...]  # they must not differ within a list
    by: Mapping[str, str]  # for each name given to --by
    calendars: Mapping[str, Notation]  # of those among them that hold dates
    clicks: str | None
    carried: Mapping[str, str]  # by their names in the output
    likely_ids: Sequence[str]  # names, for hints
    surface: str | None  # its name
    ranks_are_distances: bool  # whether the user has said that a score, of which lower is better, is the rank

    @classmethod
    def of(cls, table: Table, item: str, by: Sequence[str], carry: bool) -> ListColumns:
        """Makes the table read them. `item` is the items' field. `by` may also name other inputs' columns."""
        options = table.options
        likely = [name for name in table.unknown if plain(name) in _OF_A_LIST]
        own_user = "user", plain(table.columns["user"])
        named_ids = [_column(table, "--list-id", name) for name in options.list_id if plain(name) not in own_user]
        surface = _surface(table, merged=bool(options.list_id) and not named_ids)
        ids = table.also_read(list(dict.fromkeys([*named_ids, *filter(None, [surface])])))
        times = [column for name in _TIMES if (column := table.named(name))]
        columns_by_name = {
            name: table.named(name) or (times[0] if times and plain(name) == "date" else None) for name in by
        }
        columns_by_name |= {SURFACE: surface} if surface else {}
        fields = {name: table.also_read([column])[0] for name, column in columns_by_name.items() if column}
        calendars = table.calendars(list(fields.values()))
        # Ranks that do not repeat show that a listener has one list, whatever the other columns hold.
        doubtful = table.also_read(likely if not options.list_id and "rank" not in table.columns else ())
        constant = dict.fromkeys([*doubtful, *(field for field in fields.values() if field not in calendars)])
        clicks = table.also_read([_column(table, "--clicks", options.clicks)])[0] if options.clicks else None
        others = _others(table, item, [field[1:] for field in ids]) if carry else {}
        carried = dict(zip(others, table.also_carry(list(others.values())), strict=True))
        named_as_rank = plain(table.columns.get("rank", "rank")) in USUAL_NAMES["rank"].split()
        outcomes = [_column(table, "--outcome", name) for name in options.outcome]
        carried |= dict(zip(map(output_name, outcomes), table.also_read(outcomes), strict=True))
        return cls(
            tuple(ids),
            tuple(field for field in constant if field not in ids),
            fields,
            calendars,
            clicks,
            carried,
            likely,
            surface,
            options.ranks == "order" and named_columns(options).get("score") == "" and not named_as_rank,
        )

    @property
    def outcomes(self) -> list[str]:
        """Those of the carried fields that are read as numbers."""
        return [field for field in self.carried.values() if not field.startswith(CARRIED)]

    @property
    def of_lists(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.ids, *self.constant, *self.calendars]))

    @property
    def of_rows(self) -> tuple[str, ...]:
        return (*filter(None, [self.clicks]), *self.carried.values())

    @property
    def used(self) -> list[str]:
        return [*self.ids, *self.by.values(), *self.of_rows]

    @property
    def written(self) -> tuple[str, ...]:
        """The names of those that are written out with the lists."""
        return (*(output_name(field[1:]) for field in self.ids), *self.carried)


def output_name(column: str) -> str:
    return f"given_{column}" if column in LIST_COLUMNS else column


def _column(table: Table, option: str, name: str) -> str:
    column = table.named(name)
    if column not in table.unknown or column is None:
        raise FairloopError(
            f"{option} {name}: the other columns of {table.name} are {', '.join(table.unknown) or 'none'}."
        )
    return column


def _surface(table: Table, merged: bool) -> str | None:
    """`merged` is where the user has said that a listener's rows are one list, whatever their other columns hold."""
    named = named_columns(table.options).get(SURFACE)
    if name := table.options.surface or named:
        return _column(table, "--surface", name)
    usual = table.named(SURFACE)
    return usual if usual in table.unknown and named is None and not merged else None


def _others(table: Table, item: str, ids: Sequence[str]) -> dict[str, str]:
    """All columns that the output does not hold anyway. One whose cells are lists has no place in a row."""
    held = {*ids, *(table.columns.get(field) for field in ("user", item, "rank", "score"))}
    held |= {"group"} if tuple(table.header[: len(LIST_COLUMNS)]) == LIST_COLUMNS else set()  # which fairloop wrote
    plains = [plain(name) for name in table.header]
    return {
        output_name(name): name
        for name in table.header
        if name.strip() and name not in held and not isinstance(name, Listed) and plains.count(plain(name)) == 1
    }
