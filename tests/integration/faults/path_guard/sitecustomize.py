"""Python loads this through PYTHONPATH. It logs each call on a path under GUARDED, and the thread that made it."""

import asyncio
import os
import sys
import threading
import traceback

_GUARDED, _LOG = os.environ["GUARDED"], os.open(os.environ["GUARD_LOG"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
_EVENTS = ("open", "os.listdir", "os.scandir", "subprocess.Popen", "socket.connect", "sqlite3.connect")


def _check(call, arguments):
    text = repr(arguments[:3])
    if _GUARDED in text or any(each in text for each in ("/cmdline", "/environ")):
        thread = threading.current_thread()
        # Python waits at exit for an executor's threads, and the engine's is one of them.
        wrong = asyncio._get_running_loop() or not (thread.daemon or thread is threading.main_thread())
        where = [(each.f_code.co_name, line) for each, line in traceback.walk_stack(None)] if wrong else ""
        os.write(_LOG, f"{'WRONG' if wrong else 'ok'} {call} {text} {where}\n".encode())


def _guarded(call):
    def guarded(*arguments, **options):
        _check(call.__name__, arguments)
        return call(*arguments, **options)

    return guarded


sys.addaudithook(lambda event, arguments: _check(event, arguments) if event in _EVENTS else None)
for _name in ("stat", "lstat", "statvfs", "readlink", "access"):  # these raise no audit event
    setattr(os, _name, _guarded(getattr(os, _name)))
