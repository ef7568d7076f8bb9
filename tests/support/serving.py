"""`volery serve` as a process of the fixture `volery`, and a client of its API.

server = Server(volery).ready()
server.get("/api/swarms"); server.post("/api/swarms/a/stop"); server.request(...).status
"""

import http.client
import json
import re
from contextlib import closing
from dataclasses import dataclass

from tests.support.volery import wait_for


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self):
        return json.loads(self.text)


class Server:
    def __init__(self, volery, *flags, port=0):
        self._volery, self.port = volery, port
        self.process = volery.start("serve", "--port", port, *flags)

    def ready(self):
        def announced():
            assert self.process.poll() is None, self.process.err
            return re.search(r"Serving at (http://127.0.0.1:(\d+))/", self.process.err)

        found = wait_for(announced)
        self.url, self.port = found[1], int(found[2])
        generated = self._volery.home / "server/token"
        self.token = self._volery.env.get("VOLERY_TOKEN") or generated.read_text().strip()
        return self

    def connect(self, method, path, body=None, **headers):
        """A header that is None is left out."""
        headers = {"Authorization": f"Bearer {self.token}"} | headers
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        data = json.dumps(body) if isinstance(body, dict | list) else body
        connection.request(method, path, data, {k: v for k, v in headers.items() if v is not None})
        return closing(connection)

    def request(self, method, path, body=None, **headers):
        with self.connect(method, path, body, **headers) as connection:
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read().decode())

    def get(self, path):
        return self._json("GET", path)

    def post(self, path, body=None):
        return self._json("POST", path, body)

    def until(self, swarm_id, status):
        """The swarm's summary, once it has that status."""

        def summary():
            reply = self.request("GET", f"/api/swarms/{swarm_id}").json
            return reply.get("status") == status and reply

        return wait_for(summary)

    def _json(self, *request):
        reply = self.request(*request)
        assert reply.status < 300, reply.text
        return reply.json
