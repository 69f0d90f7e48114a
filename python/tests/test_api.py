"""Holds the package to api/python.txt. UPDATE_API=1 rewrites that file."""

import dataclasses
import enum
import importlib
import inspect
import os
import pkgutil
from pathlib import Path

import tollhouse

PROMISED = Path(__file__).parents[2] / "api" / "python.txt"


def public_modules():
    found = (module.name for module in pkgutil.walk_packages(tollhouse.__path__, "tollhouse."))
    names = ["tollhouse", *sorted(name for name in found if "._" not in name)]
    return [importlib.import_module(name) for name in names]


def signature(function):
    """Without annotations, whose spelling depends on the version of Python."""
    given = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in given if p.name != "self" and p.name[0] != "_"]
    return str(inspect.Signature(bare))


def members(cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("tollhouse")]
    if issubclass(cls, enum.Enum):
        return [f".{member.name} = {member.value!r}" for member in cls]
    lines = [f" is a {base.__name__}" for base in cls.__bases__ if base not in (*ours, object)]
    if dataclasses.is_dataclass(cls) or any("__init__" in vars(base) for base in ours):
        lines.append(signature(cls.__init__))
    # A framework's hooks are the framework's to promise.
    theirs = {name for base in cls.__mro__ if base not in ours for name in vars(base)}
    names = {name for base in ours for name in (*vars(base), *inspect.get_annotations(base))}
    for name in names - theirs:
        value = getattr(cls, name, None)
        if not name.startswith("_") or name in ("__enter__", "__exit__"):
            call = signature(value) if inspect.isroutine(value) else ""
            lines.append(f".{name}{call}{' async' * inspect.iscoroutinefunction(value)}")
    return lines


def surface():
    lines, first = [], {}
    for module in public_modules():
        own = {getattr(value, "__name__", None) for value in vars(module).values()}
        for name in sorted(module.__all__, key=lambda name: name not in own):  # aliases last
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            if first.setdefault(id(value), path) != path:
                lines.append(f"{path} = {first[id(value)]}")
            elif inspect.isclass(value):
                lines += [path, *(path + member for member in members(value))]
            else:
                lines.append(path + (signature(value) if callable(value) else ""))
    return sorted(lines)


def test_every_public_module_lists_its_names():
    assert [module.__name__ for module in public_modules() if "__all__" not in vars(module)] == []


def test_the_public_api_is_the_promised_one():
    now = surface()
    if os.environ.get("UPDATE_API") == "1":
        PROMISED.write_text("".join(f"{line}\n" for line in now), "utf-8", newline="\n")
    promised = PROMISED.read_text("utf-8").splitlines()
    broken, added = sorted({*promised} - {*now}), sorted({*now} - {*promised})
    assert not broken, "\n".join(
        [
            "api/python.txt promises these for good, and they were removed or changed:",
            *broken,
            "Put them back. If one only gained an optional argument, run with UPDATE_API=1.",
        ]
    )
    assert not added, "\n".join(
        ["These are new. Make them private, or promise them with UPDATE_API=1:", *added]
    )
