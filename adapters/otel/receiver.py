"""What HTTP, gRPC and files share: from a request's bytes to each adapter's events, and their commit."""

import asyncio
import threading
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import structlog

from watchd.adapter import Adapter, BadInputError, Event, Intake, toolkit

from . import wire_json
from .records import Export, LogReader, OtlpSignal, SpanReader
from .translator import Translator

log = structlog.get_logger()

MAX_PENDING = 16 * 1024 * 1024  # bytes of other requests, read but not yet committed, past which one is refused
_USUAL = 1024 * 1024  # an SDK's batch is smaller


def decode(signal: OtlpSignal, body: bytes, *, protobuf: bool, whole_scopes: Collection[str] | None = None) -> Export:
    if not protobuf:
        return wire_json.decode(signal, body)
    from . import wire_protobuf

    return wire_protobuf.decode(signal, body, whole_scopes)


class Receiver:
    def __init__(self, own: Adapter, adapters: Iterable[Adapter]) -> None:
        self._own, self._translator = own, Translator(own.hasher)
        self._log_readers = [each for each in adapters if isinstance(each, LogReader)]
        self._span_readers = [each for each in adapters if isinstance(each, SpanReader)]
        self._lock, self._pending = threading.Lock(), 0
        self._thread = ThreadPoolExecutor(1, "otlp")  # more would only take turns, and crowd out the hooks

    def translate(self, export: Export) -> dict[Adapter, list[Event]]:
        events: dict[Adapter, list[Event]] = {}
        with self._lock:
            for reader in self._span_readers:
                if spans := [span for span in export.spans if span.scope == reader.scope]:
                    export.spans = [span for span in export.spans if span.scope != reader.scope]
                    events[reader] = list(reader.read_spans(spans))
            for each in self._log_readers:
                events.setdefault(each, []).extend(event for record in export.logs for event in each.read_log(record))
            return events | {self._own: self._translator.events(export)}

    async def receive(
        self, intake: Intake, signal: OtlpSignal, body: bytes, *, protobuf: bool, local: bool
    ) -> tuple[int, str]:
        """Returns, once the rest is committed, how many records were rejected and what to tell the sender."""
        if self._pending >= MAX_PENDING:
            raise toolkit.UnavailableError("watchd is overloaded")
        self._pending += len(body)
        full = None
        try:
            # In a thread, so that a large request does not hold up a hook that an agent is waiting on.
            read = partial(self._read, signal, body, protobuf)
            reading = (
                toolkit.large.in_thread(read) if len(body) > _USUAL else asyncio.wrap_future(self._thread.submit(read))
            )
            export, events = await reading
            export.spans = []  # they take far more memory than their events
            for adapter, own in events.items():
                skipped = export.rejected + export.ignored if adapter is self._own else 0
                if own or skipped:
                    try:
                        await intake.accept(adapter, own, local=local, skipped=skipped)
                    except toolkit.TooManyRunsError as error:  # a retry would hold up the spans of the open runs
                        full = error
        except BadInputError:
            log.warning("otlp_undecodable", signal=signal, size=len(body))
            await intake.accept(self._own, [], local=local, skipped=1)
            raise
        finally:
            self._pending -= len(body)
        if full:
            return min(export.rejected + full.refused, export.records), str(full)
        export.note_stored()
        if not (export.rejected or export.ignored):
            return 0, ""
        log.warning("otlp_malformed", signal=signal, records=export.rejected, attributes=export.ignored)
        return export.rejected, f"malformed: {export.rejected} records rejected, {export.ignored} attributes ignored"

    def _read(self, signal: OtlpSignal, body: bytes, protobuf: bool) -> tuple[Export, dict[Adapter, list[Event]]]:
        export = decode(signal, body, protobuf=protobuf, whole_scopes=[each.scope for each in self._span_readers])
        return export, self.translate(export)
