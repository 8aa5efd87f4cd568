"""Just enough of a W&B server, on this machine's loopback, to log in, start a run and take its history."""

import gzip
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

VIEWER = {"id": "1", "entity": "me", "username": "me", "flags": "{}", "teams": {"edges": []}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests += 1
        if self.path.endswith(("graphql", "file_stream")):
            request = json.loads(gzip.decompress(body) if body.startswith(b"\x1f\x8b") else body)
            answer = {"data": self.query(request)} if "query" in request else self.stream(request)
        else:
            answer = {}
        content = json.dumps(answer).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_PUT = do_POST

    def query(self, request):
        history, variables = self.server.history, request.get("variables") or {}
        project = {"id": "1", "name": "denoise", "entity": {"id": "1", "name": "me"}}
        run = {"id": "1", "name": variables.get("name"), "project": project, "historyLineCount": len(history)}
        if "upsertBucket" in request["query"]:
            return {"upsertBucket": {"bucket": run}}
        if "createRunFiles" in request["query"]:
            files = [{"name": name, "uploadUrl": f"{self.server.url}/upload"} for name in variables["files"]]
            return {"createRunFiles": {"runID": "1", "uploadHeaders": [], "files": files}}
        if "historyTail" in request["query"]:
            run |= {"historyTail": json.dumps(history[-1:]), "eventsTail": "[]", "summaryMetrics": "{}"}
            run |= {"config": "{}", "wandbConfig": '{"t": 1}', "logLineCount": 0, "eventsLineCount": 0}
            return {"model": project | {"bucket": run if history else None}}
        return {"viewer": VIEWER, "serverInfo": {"features": []}}

    def stream(self, request):
        """As on the real server, lines replace whatever was at their offset."""
        if chunk := request.get("files", {}).get("wandb-history.jsonl"):
            self.server.history[chunk["offset"] : chunk["offset"] + len(chunk["content"])] = chunk["content"]
        return {}

    def log_message(self, *_):
        pass


@contextmanager
def wandb_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.history, server.requests = f"http://127.0.0.1:{server.server_port}", [], 0
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
