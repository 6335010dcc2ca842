"""The error that a user can act on."""


class FairloopError(ValueError):
    """Bad input or a refused request. The message names the cause and what to do about it."""


def check_format(what: object, stored_format: object, supported: int) -> None:
    """Refuse a stored file whose format version this release cannot read."""
    if not isinstance(stored_format, int) or stored_format < 1:
        raise FairloopError(f"{what} has no fairloop format version: it is damaged, or not fairloop's.")
    if stored_format > supported:
        raise FairloopError(
            f"{what} is in format version {stored_format}, from a newer fairloop; this one reads up to version "
            f"{supported}. Upgrade fairloop to open it."
        )
