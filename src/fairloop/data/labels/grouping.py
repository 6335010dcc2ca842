"""From labels to groups, with the rule for mixed bands."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from fairloop.core.config.read_options import ReadOptions
from fairloop.core.errors import FairloopError
from fairloop.core.groups import UNLABELLED, Groups, MixedRule
from fairloop.core.limits import MAX_GROUPS, MAX_LABELS
from fairloop.data.labels.genders import MIXED, gender_of, mix_of
from fairloop.data.labels.reading import CROSS
from fairloop.formats.columns import label_fields

PROMOTED_GENDERS = ("female", "non-binary", "other")


def make_groups(labels: Sequence[str], codes: np.ndarray, options: ReadOptions) -> Groups:
    """Number the groups that occur. `codes` index `labels`; -1, like the label "", is unlabelled."""
    attribute = ",".join(field.removeprefix("=") for field in label_fields(options))
    present, gendered = sorted({labels[code] for code in np.unique(codes[codes >= 0])} - {""}), is_gendered(attribute)
    _check_count(len(present), MAX_LABELS, f"{attribute} has {{}} different labels")
    names = sorted({apart(label, attribute) for label in present})
    _check_count(len(names), MAX_GROUPS, f"{attribute} has {{}} groups")
    if not options.promote and not gendered:
        raise FairloopError(f"Say which {attribute} to lift with --promote, among {', '.join(names[:20])}.")
    if options.mixed != "apart" and not gendered:
        raise FairloopError(f"--mixed is for the genders of a band's members, and the attribute is {attribute}.")
    known = [apart(label, attribute) for label in labels]
    asked = [name for entry in options.promote for name in _groups_in(entry, known, attribute)]
    promote = tuple(canonical(name, gendered) for name in asked) or PROMOTED_GENDERS
    for given, name in zip(asked, promote, strict=False):
        if not any(belongs(group, name, attribute) for group in known) and name not in PROMOTED_GENDERS:
            raise FairloopError(f"--promote {given}: the labels have no such group, only {', '.join(names[:20])}.")
    if MIXED in promote and options.mixed != "apart":
        raise FairloopError(f"With --mixed {options.mixed}, no band is left in the group {MIXED}. Promote another.")
    number = {label: code for code, label in enumerate(present)}
    recode = np.array([number.get(label, len(present)) for label in [*labels, ""]], np.int16)
    return grouped(attribute, (*present, UNLABELLED), recode[codes], promote, options.mixed)


def _check_count(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise FairloopError(f"{what.replace('{}', f'{count:,}')}, past the limit of {limit:,}. Merge some.")


def grouped(
    attribute: str, labels: tuple[str, ...], label_codes: np.ndarray, promote: tuple[str, ...], rule: MixedRule
) -> Groups:
    """The last of the labels is `unlabelled`."""

    def is_promoted(group: str) -> bool:
        return any(belongs(group, name, attribute) for name in promote)

    def counted(label: str) -> tuple[str, Counter[str]]:
        """Its one group, and the groups that it has a share in."""
        members = _members_by_group(label, attribute)
        if not members or rule == "apart":
            return (group := apart(label, attribute)), Counter([group])
        lifted = Counter({group: count for group, count in members.items() if is_promoted(group)})
        enough = lifted.total() > 0 if rule == "any" else 2 * lifted.total() >= members.total()
        group = (lifted if enough else members - lifted).most_common(1)[0][0]
        return group, members if rule == "share" else Counter([group])

    counted_as = [counted(label) for label in labels[:-1]]
    names = sorted({name for _, parts in counted_as for name in parts})
    shares, number = np.zeros((len(labels), len(names) + 1)), {name: code for code, name in enumerate(names)}
    shares[-1, -1] = 1
    for row, (_, parts) in enumerate(counted_as):
        shares[row, [number[name] for name in parts]] = np.divide(list(parts.values()), parts.total())
    promoted = np.array([*map(is_promoted, names), False])
    mixed = np.array([*(is_gendered(attribute) and belongs(name, MIXED, attribute) for name in names), True])
    group_of_label = np.array([*(number[group] for group, _ in counted_as), len(names)], np.int16)
    return Groups(
        attribute,
        (*names, UNLABELLED),
        promoted | ~mixed,
        promoted,
        promote,
        labels,
        label_codes,
        group_of_label,
        shares,
    )


def _around_gender(label: str, attribute: str) -> tuple[str, str, str]:
    """A label's gender, with what stands before and after it where attributes are crossed."""
    if "," not in attribute:
        return "", label, ""
    if attribute.startswith("gender,"):
        gender, cross, after = label.partition(CROSS)
        return "", gender, cross + after
    before, cross, gender = label.rpartition(CROSS)
    return before + cross, gender, ""


def _members_by_group(label: str, attribute: str) -> Counter[str]:
    """Empty for any label but a mixed band's."""
    before, gender, after = _around_gender(label, attribute)
    members = mix_of(gender) if is_gendered(attribute) else None
    return Counter({before + member_label + after: count for member_label, count in (members or {}).items()})


def is_mixed(label: str, attribute: str) -> bool:
    return bool(_members_by_group(label, attribute))


def apart(label: str, attribute: str) -> str:
    """The label's group, where all mixed bands form one."""
    before, _, after = _around_gender(label, attribute)
    return before + MIXED + after if is_mixed(label, attribute) else label


def _groups_in(entry: str, names: Sequence[str], attribute: str) -> list[str]:
    """Cut at each comma, but for those in a group's own name, such as "Korea, Republic of"."""
    pieces, groups, gendered = entry.split(","), [], is_gendered(attribute)
    while pieces:
        joined = (",".join(pieces[:count]).strip() for count in range(len(pieces), 0, -1))
        known = (text for text in joined if any(belongs(name, canonical(text, gendered), attribute) for name in names))
        groups.append(next(known, pieces[0].strip()))
        pieces = pieces[groups[-1].count(",") + 1 :]
    return groups


def is_gendered(attribute: str) -> bool:
    """Whether gender is the attribute, or one of those crossed."""
    return "gender" in attribute.split(",")


def canonical(name: str, gendered: bool) -> str:
    """A group as a user typed it, in the spelling of the labels."""
    return CROSS.join(gender_of(part) or part for part in name.split(CROSS)) if gendered else name


def belongs(group: str, name: str, attribute: str) -> bool:
    """Of two crossed attributes, `female` names female/US and female/SE alike."""
    parts = group.split(CROSS) if "," in attribute else []
    return name.casefold() in (text.casefold() for text in (group, *parts))
