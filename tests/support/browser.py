"""Headless Chromium, driven through its DevTools protocol."""

import base64
import contextlib
import itertools
import json
import os
import subprocess
import time

from websockets.sync.client import connect

from tests.support.tools import require

CHROME_ON_MACOS = "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
    "--remote-debugging-port=0",
]


@contextlib.contextmanager
def chromium(profile):
    program = require("chromium", "chromium-browser", "google-chrome", CHROME_ON_MACOS)
    as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [program, *FLAGS, *as_root, f"--user-data-dir={profile}", "about:blank"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            address = _address(profile / "DevToolsActivePort", process)
            with connect(address, proxy=None, max_size=None, open_timeout=60) as socket:
                yield Tab(socket)
        finally:
            process.terminate()


def _address(file, process):
    for _ in range(1200):
        assert process.poll() is None, "Chromium did not start"
        if file.exists() and len(parts := file.read_text().split()) == 2:
            return f"ws://127.0.0.1:{parts[0]}{parts[1]}"
        time.sleep(0.05)
    raise TimeoutError("Chromium opened no debugging port")


def _element(selector):
    return f"document.querySelector({json.dumps(selector)})"


class Tab:
    def __init__(self, socket):
        self.socket, self.numbers, self.session, self.events = socket, itertools.count(1), {}, []
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Network", "Log", "Runtime"):
            self.call(f"{domain}.enable")

    def call(self, method, **params):
        number = next(self.numbers)
        request = {"id": number, "method": method, "params": params, **self.session}
        self.socket.send(json.dumps(request))
        while (reply := self._receive()).get("id") != number:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def _receive(self):
        self.events.append(json.loads(self.socket.recv(timeout=120)))
        return self.events[-1]

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, page, *, width=1280, height=900, scheme="light", scripts=True):
        """`page` is a file or an address."""
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        self.call("Emulation.setScriptExecutionDisabled", value=not scripts)
        preference = {"name": "prefers-color-scheme", "value": scheme}
        self.call("Emulation.setEmulatedMedia", features=[preference])
        self.events.clear()
        self.call("Page.navigate", url=page if isinstance(page, str) else page.as_uri())
        self._wait_for_page()

    def fill(self, selector, text):
        self.value(f"{_element(selector)}.select()")
        self.value(f"{_element(selector)}.focus()")
        self.call("Input.insertText", text=text)

    def click(self, selector):
        """With the mouse, so that a control which is hidden or covered does not work."""
        self.value(f"{_element(selector)}.scrollIntoView({{block: 'center'}})")
        box = self.value(f"{_element(selector)}.getBoundingClientRect().toJSON()")
        at = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **at)

    def follow(self, selector):
        """Clicks, and waits for the next page."""
        self.events.clear()
        self.click(selector)
        self._wait_for_page()

    def text(self, selector="body"):
        return self.value(f"{_element(selector)}.innerText")

    def screenshot(self, file):
        size = self.call("Page.getLayoutMetrics")["cssContentSize"]
        size["width"] = max(size["width"], self.value("innerWidth"))  # The scroll bar goes.
        shot = self.call(
            "Page.captureScreenshot", clip=size | {"scale": 1}, captureBeyondViewport=True
        )
        file.write_bytes(base64.b64decode(shot["data"]))

    def _wait_for_page(self):
        while not self.seen("Page.loadEventFired"):
            self._receive()

    def value(self, expression):
        reply = self.call(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")
