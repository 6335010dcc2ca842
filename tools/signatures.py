"""Writes the public functions' keywords from the settings, where each option is declared.

Run `make signatures` after changing an option. A test fails until you do.
"""

import inspect
import re
import textwrap
from pathlib import Path

from fairloop.core.config import settings
from fairloop.core.config.model_options import ALSOptions
from fairloop.core.config.read_options import ReadOptions

PACKAGE = Path(settings.__file__).parents[2]
MARK = "# Written by `make signatures`:"
# For each file, its functions: the settings that they take, and the options that they do not.
FUNCTIONS = {
    "api/audit.py": {"audit": (settings.AuditSettings, ())},
    "api/simulate.py": {"simulate": (settings.SimulateSettings, ())},
    "api/demo.py": {
        "demo": (settings.SimulateSettings, {*ReadOptions.model_fields, "test", "split_at"} - {"promote", "threads"})
    },
    "api/studies.py": {"reproduce": (settings.SimulateSettings, ())},
    "api/lists.py": {"recommend": (settings.RecommendSettings, ()), "rerank": (settings.RerankSettings, ())},
    "api/data.py": {"load": (settings.LoadSettings, ()), "inspect": (settings.LoadSettings, ())},
    "api/sources.py": {"find_labels": (settings.LabelSettings, ())},
    "models/als.py": {"__init__": (ALSOptions, ())},
    "serving/service.py": {"__init__": (settings.PolicySettings, ("labels",))},
}
# What Python may give, where that is more than the settings hold.
_GIVEN = {
    "Texts": "OneOrMore[str]",
    "TextsOrPaths": "OneOrMore[FilePath]",
    "Names": "OneOrMore[str]",
    "Specs": "OneOrMore[NamedSpec]",
    "LabelInputs": "OneOrMore[LabelInput]",
    "ListInputs": "OneOrMore[ListInput]",
    "Varied": "OneOrMore[Variation]",
    "Organic": 'float | Literal["replay"]',
    "Day": "date | str",
    "Cutoffs": "OneOrMore[int] | str",
    "PolicyInput": "FilePath | SavedPolicy",
}


def _type(kind, name):
    owner = next(base for base in kind.__mro__ if name in inspect.get_annotations(base))
    written = re.search(rf"^    {name}: (.+?)(?: \| None)? = ", inspect.getsource(owner), re.MULTILINE)[1]
    return _GIVEN.get(written, written)


def _help(name, field, indent):
    default = ", ".join(map(str, field.default)) if isinstance(field.default, tuple) else field.default
    text = re.sub(r"--([a-z-]+)", lambda flag: f"`{flag[1].replace('-', '_')}`", " ".join(field.description.split()))
    text = text.replace("; may be repeated", "; or a list of them")
    text += "" if default is None or default is False or default == "" else f" Default: {default}."
    return textwrap.fill(f"{name}: {text}", 120, initial_indent=indent, subsequent_indent=indent + "    ") + "\n"


def written(file):
    """A file's source as it should be."""
    source = (PACKAGE / file).read_text()
    for function, (kind, without) in FUNCTIONS[file].items():
        fields = {name: field for name, field in kind.model_fields.items() if name not in without}
        parts = rf"(def {function}\(\n(?:(?!def ).)*?( +){re.escape(MARK)}\n).*?( *\) -> [^\n]+\n +\"\"\".*?)( *\"\"\")"
        found = re.search(parts, source, re.DOTALL)
        head, indent, docstring, end = found.groups()
        keywords = "".join(f"{indent}{name}: {_type(kind, name)} | None = None,\n" for name in fields)
        docstring, title, _ = docstring.partition("Keyword Args:\n")
        helps = "".join(_help(name, field, indent + "    ") for name, field in fields.items() if title)
        source = source[: found.start()] + head + keywords + docstring + title + helps + end + source[found.end() :]
    return source


if __name__ == "__main__":
    for file in FUNCTIONS:
        (PACKAGE / file).write_text(written(file))
