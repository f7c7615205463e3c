"""What the stand-ins for Java objects share: a member that they lack is refused by name."""

from __future__ import annotations

from typing import Any, ClassVar, NoReturn

from favilla._classic.errors import Unsupported

# The key of a class's constructor among its static members.
NEW = "<init>"


def _missing(owner: str, name: str, members: Any) -> Exception:
    if name.startswith("_"):
        return AttributeError(name)
    known = sorted(member for member in members if member[0].isalpha() and "_" not in member)
    return Unsupported.jvm(f"{owner}.{name}", f"Its stand-in has {', '.join(known) or 'no more'}.")


class JavaObject:
    java_name: ClassVar[str]

    def __getattr__(self, name: str) -> NoReturn:
        raise _missing(self.java_name, name, dir(self))

    def toString(self) -> str:
        return str(self)

    def equals(self, other: object) -> bool:
        return self == other


class JavaClass:
    def __init__(self, name: str, members: dict[str, Any]) -> None:
        self._name, self._members = name, members

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._members:
            raise _missing(vars(self).get("_name", ""), name, vars(self).get("_members", ()))
        return self._members[name]

    def __call__(self, *arguments: Any) -> Any:
        return getattr(self, NEW)(*arguments)
