"""The papers' settings. Where the 2021 text and code differ, these follow the code, which gave its figures."""

from typing import Any

_SHARED = {
    "labelled_only": True,
    "min_item_users": 30,
    "min_user_items": 11,
    "confidence": "raw",
    "regularization": 0.01,
    "epochs": 50,
    "init": "uniform",
    "choice": "all",
}
_PROTOCOLS: dict[str, dict[str, Any]] = {
    "chiir2021": {**_SHARED, "factors": 300, "strategy": ("shift:5", "shift:7", "shift:10", "shift:20")},
    "bauer2023": {
        **_SHARED,
        "factors": 200,
        "exclude": "history",
        "strategy": ("move-first", "balanced", "div1", "div2", "combined"),
    },
}


def protocol_defaults(name: object, command: str) -> dict[str, Any]:
    defaults = dict(_PROTOCOLS.get(str(name), {}))
    if name == "chiir2021" and command == "simulate":
        defaults["exclude"] = "none"  # its tables leave known items out; its loop does not
    if command == "recommend":
        defaults.pop("strategy", None)
    return defaults
