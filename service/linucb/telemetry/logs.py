"""Rate-limited logs on standard error: JSON lines, or readable ones on a terminal."""

import logging
import sys
import time
from collections import Counter

import orjson
import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

_BURST, _PERIOD_SECONDS = 10, 10

log: structlog.typing.FilteringBoundLogger = structlog.get_logger()


class _Throttle:
    """Lets a message through `_BURST` times a period. The next that passes says how many were left out."""

    def __init__(self) -> None:
        self._period = 0
        self._passed: Counter[str] = Counter()
        self._suppressed: Counter[str] = Counter()

    def __call__(self, _logger: WrappedLogger, _method: str, entry: EventDict) -> EventDict:
        period, message = int(time.monotonic() / _PERIOD_SECONDS), entry["event"]
        if period != self._period:
            self._period, self._passed = period, Counter()
        if self._passed[message] >= _BURST:
            self._suppressed[message] += 1
            raise structlog.DropEvent
        self._passed[message] += 1
        if suppressed := self._suppressed.pop(message, 0):
            entry["suppressed"] = suppressed
        return entry


class _Relay(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        log.log(min(record.levelno, logging.WARNING), "librdkafka", detail=record.getMessage())


librdkafka_logger = logging.Logger("librdkafka")
librdkafka_logger.addHandler(_Relay())


def configure_logs(level: str) -> None:
    renderers: list[Processor] = [
        structlog.processors.format_exc_info,
        structlog.processors.JSONRenderer(lambda entry, **options: orjson.dumps(entry, **options).decode()),
    ]
    if sys.stderr.isatty():
        # Quoting keeps users' text from steering the terminal, and a plain traceback shows no variables.
        plain = structlog.dev.plain_traceback
        renderers = [structlog.dev.ConsoleRenderer(repr_native_str=True, exception_formatter=plain)]
    structlog.configure(
        [_Throttle(), structlog.processors.add_log_level, structlog.processors.TimeStamper("iso"), *renderers],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: structlog.WriteLogger(sys.stderr),
    )
