"""The real Codex CLI, with a cleared environment and a scratch home, against a scripted model."""

import json
import shutil
import subprocess

from tests.integration.scripted_agent import CACHED, INPUT, OUTPUT, REASONING, TOOLS, Agent, Api

_USAGE = {
    "input_tokens": INPUT,
    "input_tokens_details": {"cached_tokens": CACHED},
    "output_tokens": OUTPUT,
    "output_tokens_details": {"reasoning_tokens": REASONING},
    "total_tokens": INPUT + OUTPUT,
}
_CONFIG = """\
model = "gpt-6.2-sol"
model_provider = "scripted"
sandbox_mode = "workspace-write"
web_search = "disabled"
check_for_update_on_startup = false

[analytics]
enabled = false

[features]
apps = false
plugins = false
daemon_updates = false
api_key_model_discovery = false

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
request_max_retries = 0
stream_max_retries = 0

[projects."{work}"]
trust_level = "trusted"
"""


class _Responses(Api):
    route = "/v1/responses"

    def conversation(self, request):
        return None if request.get("text", {}).get("format") else request["input"]

    def answer(self, step, number):
        if isinstance(step, str):
            item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": step}]}
        else:
            name, arguments = step
            if name == "shell":
                name, arguments = "exec_command", {"cmd" if k == "command" else k: v for k, v in arguments.items()}
            # Current models reach their tools through JavaScript.
            script = f"text(await tools.{name}({json.dumps(arguments)}));"
            item = {"type": "custom_tool_call", "name": "exec", "call_id": f"call_{number}", "input": script}
        response = {"id": f"resp_{self.server.server_port}_{number}"}
        self.send_events(
            {"type": "response.created", "response": response},
            {"type": "response.output_item.done", "item": item | {"id": f"item_{number}"}},
            {"type": "response.completed", "response": response | {"usage": _USAGE}},
        )


class Codex(Agent):
    headless_arguments = ("exec", "--json")
    interactive_arguments = ()

    def __init__(self, folder, steps, when_nudged=None):
        """Each agent needs a `folder` of its own, as the model's address is in its home."""
        super().__init__(folder, _Responses, steps, when_nudged)
        self.program = [shutil.which("node"), str(TOOLS / "codex/node_modules/.bin/codex")]
        self.config = self.home / ".codex/config.toml"
        self.config.parent.mkdir(exist_ok=True)
        self.config.write_text(_CONFIG.format(url=self.model.url, work=self.work))
        # `codex exec` refuses to work outside a repository.
        subprocess.run(["git", "init"], env=self.env, cwd=self.work, check=True, capture_output=True)

    def trust_hooks(self):
        """Does what a user does with /hooks. A hook that has changed since is trusted anew."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([*self.program, "app-server"], env=self.env, cwd=self.work, **pipes) as server:

            def ask(method, **params):
                print(json.dumps({"id": method, "method": method, "params": params}), file=server.stdin, flush=True)
                reply = next(line for line in map(json.loads, server.stdout) if line.get("id") == method)
                assert "result" in reply, reply
                return reply["result"]

            ask("initialize", clientInfo={"name": "tests", "version": "1"})
            [listing] = ask("hooks/list", cwds=[str(self.work)])["data"]
            assert listing["hooks"], listing
            state = {hook["key"]: {"trusted_hash": hook["currentHash"]} for hook in listing["hooks"]}
            ask("config/value/write", keyPath="hooks.state", value=state, mergeStrategy="upsert")
            server.stdin.close()
