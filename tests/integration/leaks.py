"""Looks for private text in all that a daemon has written or sent."""


def holders_of(text, daemon):
    files = [daemon.log, *daemon.folder.glob("watchd.db*")]
    assert len(files) > 1 and daemon.hook.requests, "there is nothing to search"
    places = {path.name: path.read_bytes() for path in files} | {"notices": repr(daemon.hook.requests).encode()}
    return [name for name, content in places.items() if text.encode() in content]
