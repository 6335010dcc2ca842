"""Opening a JSON file that fairloop has stored with a format version."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fairloop.core.errors import FairloopError, check_format


def read_stored[T](file: Path, supported: int, build: Callable[[dict[str, Any]], T], if_missing: str) -> T:
    """`build` makes a pydantic model of the file's contents. `if_missing` is the message where there is no file."""
    try:
        stored = json.loads(file.read_bytes())
        check_format(file, stored.get("format") if isinstance(stored, dict) else None, supported)
        return build(stored)
    except FileNotFoundError:
        raise FairloopError(if_missing) from None
    except ValidationError as error:
        problem = error.errors()[0]
        raise FairloopError(f"{file} is damaged: {'.'.join(map(str, problem['loc']))}: {problem['msg']}.") from None
    except (json.JSONDecodeError, UnicodeError) as error:
        raise FairloopError(f"{file} is damaged: {error}.") from None
