"""The live view's process: Rerun's servers on loopback, and the page that a browser opens."""

import os
import socket
import threading
from contextlib import suppress
from functools import partial
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from shutil import copyfileobj
from typing import Any
from urllib.parse import urlencode

import rerun

from deckpilot import children
from deckpilot.live.drawing import Drawing

LOOPBACK = "127.0.0.1"
_KEPT_FOR_LATE_VIEWERS = "512MiB"
_BATCH_SECONDS = 0.1  # a browser pays for each batch
# Rerun's page fetches fonts from Google, and its viewer asks Rerun's servers for examples.
_ONLY_LOOPBACK = f"default-src 'self' 'unsafe-inline' 'unsafe-eval' blob: data: http://{LOOPBACK}:*"


class _Page(BaseHTTPRequestHandler):
    """Rerun's own, with a header that keeps the browser from reaching any other host."""

    def __init__(self, port: int, *arguments: Any) -> None:
        self._rerun = HTTPConnection(LOOPBACK, port)
        super().__init__(*arguments)

    def do_GET(self) -> None:
        with suppress(OSError):
            self._rerun.request("GET", self.path)
            response = self._rerun.getresponse()
            self.send_response(response.status)
            for name, value in response.getheaders():
                if name.lower() != "transfer-encoding":
                    self.send_header(name, value)
            self.send_header("Content-Security-Policy", _ONLY_LOOPBACK)
            self.send_header("X-DNS-Prefetch-Control", "off")
            self.end_headers()
            if "html" in response.getheader("Content-Type", ""):
                # A browser opens these connections early, whatever the header says.
                self.wfile.write(response.read().replace(b'"preconnect"', b'"          "'))
            copyfileobj(response, self.wfile)
        self._rerun.close()

    def log_message(self, *_: object) -> None:
        pass


def serve(recording: rerun.RecordingStream) -> str:
    """Returns the page's address."""
    data = recording.serve_relay(
        bind_ip=LOOPBACK, grpc_port=0, server_memory_limit=_KEPT_FOR_LATE_VIEWERS
    )
    with socket.create_server((LOOPBACK, 0)) as free:
        port = free.getsockname()[1]
    rerun.serve_web_viewer(bind_ip=LOOPBACK, web_port=port, open_browser=False)
    page = ThreadingHTTPServer((LOOPBACK, 0), partial(_Page, port))
    threading.Thread(target=page.serve_forever, daemon=True).start()
    query = {
        "url": data,
        "analytics": "off",
        "hide_welcome_screen": "",
        "persist": "0",
        "theme": "dark",
    }
    return f"http://{LOOPBACK}:{page.server_port}/?{urlencode(query)}"


def main() -> None:
    pipe = children.parent()
    title, has_drone = pipe.receive()
    batches = rerun.ChunkBatcherConfig(flush_tick=_BATCH_SECONDS)
    recording = rerun.RecordingStream("deckpilot", batcher_config=batches)
    url = serve(recording)
    drawing = Drawing(recording, title, has_drone)
    pipe.send(url)
    if hasattr(os, "nice"):
        os.nice(10)  # the flight comes first
    while entry := pipe.receive():
        drawing.add(entry)
    os._exit(0)  # Rerun would wait for a viewer that has frozen


if __name__ == "__main__":
    main()
