"""Asking a server politely: within its rate, and again when it is busy or the line drops."""

import time
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import httpx

from fairloop.core.errors import FairloopError

# MusicBrainz at times refuses over half of all searches, so one request is tried for about ten minutes.
ATTEMPTS = 16
FIRST_PAUSE = 1.0  # seconds; it doubles with each attempt, up to 60 times this
_LONGEST_ASKED = 120  # seconds
_BUSY = (429, 500, 502, 503, 504)


class Http:
    def __init__(self, contact: str | None = None, interval: float = 0) -> None:
        agent = f"fairloop/{version('fairloop')}" + (f" ( {contact} )" if contact else "")
        if not (agent.isascii() and agent.isprintable()):
            raise FairloopError("--contact goes into a header, so it must be one line of plain ASCII.")
        self._client = httpx.Client(
            headers={"User-Agent": agent},
            follow_redirects=True,
            timeout=60,
            event_hooks={"request": [self._wait], "response": [self._note]},
        )
        self._interval, self._last = interval, -interval

    def close(self) -> None:
        self._client.close()

    def _wait(self, request: httpx.Request) -> None:
        """A hook, so that redirects count against the rate too."""
        time.sleep(max(0, self._last + self._interval - time.monotonic()))
        self._note()

    def _note(self, response: httpx.Response | None = None) -> None:
        self._last = time.monotonic()

    def get[R](self, url: str, read: Callable[[httpx.Response], R], params: dict[str, Any] | None = None) -> R | None:
        """What `read` makes of the answer, or None where the server has no such thing."""
        for attempt in range(ATTEMPTS):
            pause = FIRST_PAUSE * min(2**attempt, 60)
            try:
                with self._client.stream("GET", url, params=params) as response:
                    if response.status_code == 404:
                        return None
                    if response.is_success:
                        return read(response)
                    problem = f"{response.status_code} {response.reason_phrase}"
                    if response.status_code not in _BUSY:
                        raise FairloopError(f"{url} answered {problem}.")
                    if (asked := response.headers.get("Retry-After", "")).isdigit():
                        pause = max(pause, min(int(asked), _LONGEST_ASKED))  # MusicBrainz asks for 0
            except (httpx.InvalidURL, httpx.UnsupportedProtocol, httpx.TooManyRedirects) as error:
                raise FairloopError(f"{url} is not an address that works: {error}") from None
            except httpx.HTTPError as error:
                problem = str(error) or type(error).__name__
            if attempt < ATTEMPTS - 1:
                time.sleep(pause)
        raise FairloopError(f"{url} failed {ATTEMPTS} times ({problem}). Try again later; what was finished is kept.")

    def json(self, url: str, params: dict[str, Any] | None = None) -> dict[str, Any] | None:
        def read(response: httpx.Response) -> dict[str, Any]:
            response.read()
            try:
                return dict(response.json())
            except ValueError, TypeError:
                raise FairloopError(f"{url} did not answer in JSON. Check the address.") from None

        return self.get(url, read, params)
