"""The page in WebKit, where Debian's webkit2gtk-driver and xvfb are installed."""

import os
import shutil
import signal
import socket
import subprocess

import httpx
import pytest

import fairloop
from tests.report.scripts import MEASURE, UNFOLD


@pytest.fixture
def webkit():
    """Sends a WebDriver command to a new session."""
    if not (shutil.which("WebKitWebDriver") and shutil.which("xvfb-run")):
        pytest.skip("WebKitWebDriver or xvfb-run is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    driver = subprocess.Popen(["xvfb-run", "-a", "WebKitWebDriver", f"--port={port}"], start_new_session=True)
    try:
        with httpx.Client(
            base_url=f"http://127.0.0.1:{port}", transport=httpx.HTTPTransport(retries=6), timeout=60
        ) as client:
            session = client.post("/session", json={"capabilities": {}}).json()["value"]["sessionId"]
            yield (
                lambda path, **content: (
                    client.post(f"/session/{session}/{path}", json=content).raise_for_status().json()["value"]
                )
            )
    finally:
        os.killpg(driver.pid, signal.SIGTERM)
        driver.wait()


def test_it_draws_fits_answers_the_pointer_and_the_keyboard(webkit, small, tmp_path):
    fairloop.audit(**small, model="als", output=tmp_path, figures=False)

    def script(code):
        return webkit("execute/sync", script=code, args=[])

    def wait_for(selector):
        return webkit("element", using="css selector", value=selector)

    webkit("timeouts", implicit=20_000)
    webkit("url", url=(tmp_path / "report.html").as_uri())
    wait_for("body[data-drawn]")
    bar = wait_for("[data-name=answers] .chart")
    script("document.querySelector('[data-name=answers]').scrollIntoView()")
    webkit(
        "actions",
        actions=[
            {"type": "pointer", "id": "mouse", "actions": [{"type": "pointerMove", "origin": bar, "x": -60, "y": 0}]}
        ],
    )
    wait_for("#tooltip:not([hidden])")
    script("document.querySelector('[data-name=groups] button').focus()")
    webkit(
        "actions",
        actions=[
            {"type": "key", "id": "keys", "actions": [{"type": kind, "value": " "} for kind in ("keyDown", "keyUp")]}
        ],
    )
    wait_for("[data-name=groups] button[aria-pressed=false]")
    webkit("window/rect", width=400, height=800)
    script(UNFOLD)
    charts, too_wide = script(f"return {MEASURE}")
    assert (all(marks > 1 and wide > 250 for marks, wide in charts), too_wide) == (True, [])
