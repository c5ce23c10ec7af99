"""Pieces of task configs, for timelines."""

OUT = "outcome: [{file: /out.md}]\n"
RECOVER = "mode: recover\nwindow: 2m\nescalate_to: lead\n"
RETRY = "{command: [retry], reversible: true}"
UNDOABLE = "{command: [retry], reversible: true, undo: [revert]}"


def recovery(**actions):
    return "recovery:\n" + "".join(f"  {state}: {action}\n" for state, action in actions.items())


def beat(t, duration):
    t.wait(duration, "10s", lambda: t.send("heartbeat"))
