"""A local stand-in for W&B's service, with just enough of it for the real client to upload."""

import gzip
import json
import re
from collections import Counter, defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PROJECT = {"id": "p", "name": "qa", "entity": {"id": "e", "name": "team"}}


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.refusing, self.requests, self.operations = False, 0, Counter()
        self.history, self.summaries = defaultdict(list), {}

    def stream(self, run, files):
        self.history[run] += files.get("wandb-history.jsonl", {}).get("content", [])
        if "wandb-summary.json" in files:
            self.summaries[run] = files["wandb-summary.json"]["content"][-1]

    def graphql(self, operation, given):
        self.operations[operation] += 1
        name = given.get("name")
        run = {"id": name, "name": name, "historyLineCount": len(self.history.get(name, []))}
        resumed = run | {"summaryMetrics": self.summaries.get(name), "wandbConfig": '{"t":{}}'}
        resumed |= {"eventsLineCount": 0, "logLineCount": 0, "config": "{}", "tags": []}
        resumed |= {"historyTail": "[]", "eventsTail": "[]"}
        files = [{"name": file, "uploadUrl": self.url} for file in given.get("files", [])]
        artifact = {"id": "a", "state": "COMMITTED", "artifactSequence": {"latestArtifact": None}}
        viewer = {"id": "u", "entity": "team", "username": "u", "teams": {"edges": []}}
        return {
            "UpsertBucket": {"upsertBucket": {"bucket": run | {"project": PROJECT}}},
            "RunResumeStatus": {
                "model": PROJECT | {"bucket": resumed if name in self.summaries else None}
            },
            "CreateRunFiles": {"createRunFiles": {"uploadHeaders": [], "files": files}},
            "ArtifactType": {"project": None},
            "CreateArtifact": {"createArtifact": {"artifact": artifact}},
            "UpsertView2": {"upsertView": {"view": {"id": "v", "name": name}}},
        }.get(operation, {"viewer": viewer})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests += 1
        if self.server.refusing:
            return self.send_error(403)
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        reply = {}
        if self.path.endswith("/file_stream"):
            self.server.stream(self.path.split("/")[-2], json.loads(body).get("files") or {})
        elif self.path == "/graphql":
            request = json.loads(body)
            operation = re.search(r"(?:query|mutation)\s+(\w+)", request["query"])[1]
            reply["data"] = self.server.graphql(operation, request.get("variables") or {})
        self.send_response(200)
        self.end_headers()
        return self.wfile.write(json.dumps(reply).encode())

    do_PUT = do_POST

    def log_message(self, *_):
        pass
