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
        self.configs, self.deleted = {}, set()

    def delete(self, run):
        self.deleted.add(run)
        del self.configs[run], self.summaries[run], self.history[run]

    def runs(self):
        """Each one's config and summary."""
        return [
            {key: item["value"] for key, item in json.loads(config).items()}
            | {"id": run, "summary": json.loads(self.summaries.get(run, "{}"))}
            for run, config in self.configs.items()
        ]

    def stream(self, run, files):
        self.history[run] += files.get("wandb-history.jsonl", {}).get("content", [])
        if "wandb-summary.json" in files:
            self.summaries[run] = files["wandb-summary.json"]["content"][-1]

    def graphql(self, operation, given):
        self.operations[operation] += 1
        name = given.get("name") or given.get("id")
        if operation == "UpsertBucket" and given.get("config"):
            self.configs[name] = given["config"]
        listed = [
            {"id": run, "name": run, "config": config, "state": "finished", "tags": []}
            | {"summaryMetrics": self.summaries.get(run, "{}"), "systemMetrics": "{}"}
            | dict.fromkeys(("description", "notes", "displayName", "group", "jobType"))
            for run, config in self.configs.items()
        ]
        page = {"edges": [{"node": run} for run in listed], "pageInfo": {"hasNextPage": False}}
        run = {"id": name, "name": name, "historyLineCount": len(self.history.get(name, []))}
        resumed = run | {"summaryMetrics": self.summaries.get(name), "wandbConfig": '{"t":{}}'}
        resumed |= {"eventsLineCount": 0, "logLineCount": 0, "config": "{}", "tags": []}
        resumed |= {"historyTail": "[]", "eventsTail": "[]"}
        files = [{"name": file, "uploadUrl": self.url} for file in given.get("files", [])]
        artifact = {"id": "a", "state": "COMMITTED", "artifactSequence": {"latestArtifact": None}}
        viewer = {"id": "u", "entity": "team", "username": "u", "teams": {"edges": []}}
        return {
            "UpsertBucket": {"upsertBucket": {"bucket": run | {"project": PROJECT}}},
            "Runs": {"project": {"runCount": len(listed), "runs": page} if listed else None},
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
        status, reply = 200, {}
        if self.path.endswith("/file_stream"):
            self.server.stream(self.path.split("/")[-2], json.loads(body).get("files") or {})
        elif self.path == "/graphql":
            request = json.loads(body)
            operation = re.search(r"(?:query|mutation)\s+(\w+)", request["query"])[1]
            given = request.get("variables") or {}
            if operation == "UpsertBucket" and given.get("name") in self.server.deleted:
                message = (
                    f"run {given['name']} was previously created and deleted; try a new run id"
                )
                status, reply["errors"] = 409, [{"message": message}]
            else:
                reply["data"] = self.server.graphql(operation, given)
        self.send_response(status)
        self.end_headers()
        return self.wfile.write(json.dumps(reply).encode())

    do_PUT = do_POST

    def log_message(self, *_):
        pass
