"""The real Gemini CLI, with a cleared environment and a scratch home, against a scripted model."""

import json

from tests.integration.scripted_agent import CACHED, INPUT, OUTPUT, REASONING, TOOLS, Agent, Api

_USAGE = {
    "promptTokenCount": INPUT,
    "cachedContentTokenCount": CACHED,
    "candidatesTokenCount": OUTPUT - REASONING,
    "thoughtsTokenCount": REASONING,
    "totalTokenCount": INPUT + OUTPUT,
}
_SETTINGS = {
    "model": {"name": "gemini-2.5-pro"},  # the default, `auto`, first asks another model which one to use
    "general": {"maxAttempts": 1, "enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "tools": {"useRipgrep": False},  # it would be downloaded
}


class _GenerateContent(Api):
    route = "enerateContent"  # generateContent for side calls, and streamGenerateContent

    def conversation(self, request):
        return request["contents"] if ":stream" in self.path else None

    def answer(self, step, number):
        if isinstance(step, str):
            part = {"text": step}
        else:
            part = {"functionCall": {"name": "run_shell_command" if step[0] == "shell" else step[0], "args": step[1]}}
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        send = self.send_events if ":stream" in self.path else self.send_json
        send({"responseId": f"resp_{number}", "candidates": [candidate], "usageMetadata": _USAGE})


class Gemini(Agent):
    # In the default approval mode, a headless run has no shell tool.
    headless_arguments = ("--output-format", "stream-json", "--approval-mode", "yolo", "--prompt")
    interactive_arguments = ("--prompt-interactive",)

    def __init__(self, folder, steps, when_nudged=None):
        """Agents with the same `folder` share a home and a working directory."""
        super().__init__(folder, _GenerateContent, steps, when_nudged)
        tools = TOOLS / "gemini-cli"
        self.program = [str(tools / "node/node_modules/.bin/node"), str(tools / "app/node_modules/.bin/gemini")]
        self.env |= {
            "GEMINI_API_KEY": "dummy",
            "GOOGLE_GEMINI_BASE_URL": self.model.url,
            "METADATA_SERVER_DETECTION": "none",
        }
        self.settings = self.home / ".gemini/settings.json"
        if not self.settings.exists():
            self.settings.parent.mkdir(exist_ok=True)
            self.settings.write_text(json.dumps(_SETTINGS))
            self.settings.with_name("trustedFolders.json").write_text(json.dumps({str(self.work): "TRUST_FOLDER"}))
