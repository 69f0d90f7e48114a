import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from patience import PATIENT

SCRIPT = """
from tollhouse import TransitionRecorder

recorder = TransitionRecorder(":memory:")
recorder.record_entry(thread_id="order-7", to_phase="weigh_parcel")
recorder.record_entry(thread_id="order-7", to_phase="ship")
"""


def test_the_private_engine_exports_visits_before_it_exits():
    received = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append((self.path, self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Collector) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.02,)).start()
        env = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}
        env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{httpd.server_port}"
        try:
            subprocess.run([sys.executable, "-c", PATIENT + SCRIPT], env=env, check=True)
        finally:
            httpd.shutdown()
    assert any(path == "/v1/traces" and b"weigh_parcel" in body for path, body in received)
