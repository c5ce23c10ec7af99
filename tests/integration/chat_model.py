"""A Chat Completions server that follows a script."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

USAGE = {"prompt_tokens": 1000, "completion_tokens": 20, "total_tokens": 1020}


class ChatModel(HTTPServer):
    """It calls the tools in `script`, one a reply, and then says that it is done."""

    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.script, self.calls = f"http://127.0.0.1:{self.server_port}/v1", script, 0
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def next_choice(self):
        self.calls += 1
        if self.calls > len(self.script):
            return {"finish_reason": "stop", "message": {"role": "assistant", "content": "Done."}}
        function = {"name": self.script[self.calls - 1], "arguments": '{"text": "CANARY"}'}
        call = {"id": f"call_{self.calls}", "type": "function", "function": function}
        return {"finish_reason": "tool_calls", "message": {"role": "assistant", "tool_calls": [call]}}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        model = json.loads(self.rfile.read(int(self.headers["content-length"])))["model"]
        reply = {"id": "reply", "object": "chat.completion", "created": 1, "model": model, "usage": USAGE}
        body = json.dumps(reply | {"choices": [self.server.next_choice() | {"index": 0}]}).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
