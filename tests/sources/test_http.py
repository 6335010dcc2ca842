from contextlib import closing

import pytest

from fairloop.sources import http


@pytest.mark.parametrize(
    ("asked", "pauses"), [("0", [1, 2, 4, 8, 16, 32, 60, 60, 60]), ("10", [10, 10, 10, 10, 16, 32, 60, 60, 60])]
)
def test_a_busy_server_gets_at_least_the_backoff_and_is_tried_for_minutes(server, monkeypatch, asked, pauses):
    slept = []
    monkeypatch.setattr(http, "FIRST_PAUSE", 1)
    monkeypatch.setattr(http.time, "sleep", slept.append)
    server.troubles, server.retry_after, server.answer = [503] * 9, asked, lambda request: {"fine": True}
    with closing(http.Http()) as client:
        assert client.json(server.url) == {"fine": True}
    assert [pause for pause in slept if pause] == pauses
