"""Far more spans at once than the daemon can take."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.harness import Row, daemon, megabytes, steps_counted
from benchmarks.samples import BATCH, span_batches

_SENDERS, _BATCHES = 100, 12


def measure() -> Iterator[Row]:
    body = b"".join(span_batches(_BATCHES))  # protobuf messages join into one
    with daemon() as live, ThreadPoolExecutor(_SENDERS) as pool:
        headers, peak = {"content-type": "application/x-protobuf"}, 0.0
        sent = [pool.submit(live.http.post, "/v1/traces", content=body, headers=headers) for _ in range(_SENDERS)]
        while not all(each.done() for each in sent):
            peak = max(peak, megabytes(live.process.pid))
            time.sleep(0.02)
        refused = [each.result() for each in sent if not each.result().is_success]
        assert all(each.status_code == 503 and each.headers["retry-after"] for each in refused)
        assert steps_counted(live.port) == _BATCHES * BATCH
    what = f"{_SENDERS} requests of {len(body) / 1e6:.0f} MB at once, {len(refused)} refused: peak memory"
    yield Row(what, f"{peak:.0f} MB", "", peak)
