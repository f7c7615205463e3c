"""log4j's loggers, versions 1 and 2. They write to standard error, in Spark's layouts."""

from __future__ import annotations

import functools
import json
import sys
from collections.abc import Callable
from datetime import datetime, timezone
from typing import Any

from favilla._classic.java_object import JavaObject
from favilla._engine import Engine

LOG_LEVEL = "spark.log.level"
_LOGGERS = "spark.favilla.log.loggers"
_STRUCTURED = "spark.log.structuredLogging.enabled"


class Level(JavaObject):
    java_name = "Level"

    def __init__(self, text: str, rank: int) -> None:
        self._text, self._rank = text, rank

    def name(self) -> str:
        return self._text

    __repr__ = name


LEVELS = {
    text: Level(text, rank)
    for rank, text in enumerate(["ALL", "TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL", "OFF"])
}


def _writer(level: str) -> Callable[..., None]:
    return lambda logger, message, *arguments: logger.log(LEVELS[level], message, *arguments)


def _checker(level: str) -> Callable[..., bool]:
    return lambda logger: logger.isEnabledFor(LEVELS[level])


class Logger(JavaObject):
    java_name = "Logger"

    def __init__(self, name: str, loggers: Loggers) -> None:
        self._name, self._loggers = name, loggers

    def getName(self) -> str:
        return self._name or "root"

    def getLevel(self) -> Level:
        levels, name = self._loggers.levels, self._name
        while name not in levels:
            name = name.rpartition(".")[0]
        return levels[name]

    getEffectiveLevel = getLevel

    def setLevel(self, level: Level | None) -> None:
        self._loggers.set_level(self._name, level)

    def isEnabledFor(self, level: Level) -> bool:
        return level._rank >= self.getLevel()._rank

    isEnabled = isEnabledFor

    def log(self, level: Level, message: object, *arguments: object) -> None:
        if not self.isEnabledFor(level):
            return
        first, *rest = str(message).split("{}", len(arguments))
        text = first + "".join(f"{a}{part}" for a, part in zip(arguments, rest, strict=False))
        self._loggers.write(str(level), self.getName(), text)

    trace, debug, info = map(_writer, ["TRACE", "DEBUG", "INFO"])
    warn, error, fatal = map(_writer, ["WARN", "ERROR", "FATAL"])
    isTraceEnabled, isDebugEnabled, isInfoEnabled = map(_checker, ["TRACE", "DEBUG", "INFO"])
    isWarnEnabled, isErrorEnabled, isFatalEnabled = map(_checker, ["WARN", "ERROR", "FATAL"])


class Loggers:
    """The levels that were set, by logger. The root's name is empty, and its level the engine's."""

    def __init__(self, engine: Engine, set_engine_level: Callable[[str], None]) -> None:
        named = (pair.partition("=") for pair in engine.settings.get(_LOGGERS, "").split(","))
        levels = {name.strip(): level for name, _, level in named if level}
        levels[""] = engine.settings.get(LOG_LEVEL, "INFO")
        self.levels = {name: LEVELS[level.strip().upper()] for name, level in levels.items()}
        self._engine, self._set_engine_level = engine, set_engine_level

    def write(self, level: str, logger: str, text: str) -> None:
        engine, now = self._engine, datetime.now(timezone.utc)
        record = {"level": level, "msg": text.encode(errors="replace").decode(), "logger": logger}
        engine.export_log(record)
        if engine.settings.get(_STRUCTURED, "").lower() == "true":
            stamp = now.isoformat(timespec="milliseconds").replace("+00:00", "Z")
            context = {
                "app_id": engine.application_id,
                "app_name": engine.settings["spark.app.name"],
                "executor_id": "driver",
            }
            line = json.dumps({"ts": stamp, **record, "context": context})
        else:
            name = logger.rpartition(".")[2]
            line = f"{now.astimezone():%y/%m/%d %H:%M:%S} {level} {name}: {text}"
        sys.stderr.write(line + "\n")
        sys.stderr.flush()

    def set_level(self, name: str, level: Level | None) -> None:
        if level is not None:
            if not isinstance(level, Level):
                raise TypeError(f"{level!r} is not a log4j Level")
            self.levels[name] = level
            if not name:
                self._set_engine_level(str(level))
        elif name:
            self.levels.pop(name, None)

    def get(self, name: str = "") -> Logger:
        return Logger(str(name), self)


def classes(loggers: Loggers) -> dict[str, dict[str, Any]]:
    def to_level(text: str | None, default: Level = LEVELS["DEBUG"]) -> Level:
        return LEVELS.get((text or "").upper(), default)

    factory = {"getLogger": loggers.get, "getRootLogger": loggers.get}
    level = {**LEVELS, "toLevel": to_level, "valueOf": lambda text: LEVELS[text.upper()]}
    return {
        "org.apache.log4j.LogManager": factory,
        "org.apache.log4j.Logger": factory,
        "org.apache.log4j.Level": level,
        "org.apache.logging.log4j.LogManager": factory,
        "org.apache.logging.log4j.Level": level,
        "org.apache.logging.log4j.core.config.Configurator": {
            "setLevel": loggers.set_level,
            "setRootLevel": functools.partial(loggers.set_level, ""),
        },
        "org.slf4j.LoggerFactory": {"getLogger": loggers.get},
    }
