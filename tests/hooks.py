"""Gives a hook to an adapter as its route would."""

from watchd.adapter import Hook


def hook_of(payload, **sent):
    return Hook(name=payload["hook_event_name"], session=payload["session_id"], payload=payload, **sent)


def claude_events(t, payload, entrypoint=None, **sent):
    variables = {"entrypoint": entrypoint} if entrypoint else {}
    return t.adapters["claude_code"]._translate(hook_of(payload, variables=variables, **sent))
