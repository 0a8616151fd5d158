"""The names and signatures of the Python package."""

import importlib
import inspect
from inspect import Parameter

import geomd
from support.raw import QUICK_CALL

MADE_BY_THE_CLIENT = (geomd.Result, geomd.Job, geomd.Parts)
PROTOCOLS = {"__enter__", "__getitem__", "__iter__", "__next__", "_repr_png_"}


def signature_of(name, function):
    parameters = inspect.signature(function).parameters.values()
    return f"{name}{inspect.Signature([each.replace(annotation=Parameter.empty) for each in parameters])}"


def class_facts(name, kind):
    yield f"{name} is a class" if kind in MADE_BY_THE_CLIENT or issubclass(kind, Warning) else signature_of(name, kind)
    for base in kind.__mro__[1:]:
        if base.__name__ in (*geomd.__all__, "ValueError", "LookupError", "Exception", "UserWarning", "Future"):
            yield f"{name} derives from {base.__name__}"
    for owner in (base for base in kind.__mro__ if base.__module__.startswith("geomd")):
        for member in vars(owner):
            value = getattr(kind, member)
            if member.startswith("_") and member not in PROTOCOLS:
                continue
            if isinstance(value, property):
                yield f"{name} has {member}"
            else:
                yield signature_of(f"{name}.{member}", value) if callable(value) else f"{name}.{member} = {value!r}"


def instances(client):
    job = client.project_points(**QUICK_CALL, background=True)
    with client.project_points(**QUICK_CALL, parts=1) as parts:
        return [client, job, job.result(), parts, geomd.Error("")]


def facts(daemon):
    found = []
    for module in (geomd, importlib.import_module("geomd.dask")):
        for short_name in module.__all__:
            name, value = f"{module.__name__}.{short_name}", getattr(module, short_name)
            found += class_facts(name, value) if inspect.isclass(value) else [signature_of(name, value)]
    with geomd.Client(daemon.url) as client:
        for each in instances(client):
            found += [f"geomd.{type(each).__name__} has {name}" for name in vars(each) if not name.startswith("_")]
    return sorted(set(found))


def parameters_in(fact):
    return inspect.signature(eval(f"lambda {fact[fact.index('(') + 1 : -1]}: None")).parameters


def accepts_every_call(new, old):
    """Whether each call that fits the signature `old` means the same to `new`."""
    new, old = parameters_in(new), parameters_in(old)
    for position, (name, was) in enumerate(old.items()):
        now = new.get(name)
        if not now or was.default not in (Parameter.empty, now.default):
            return False
        if was.kind != Parameter.KEYWORD_ONLY and now.kind != was.kind:
            return False
        if was.kind <= Parameter.POSITIONAL_OR_KEYWORD and list(new).index(name) != position:
            return False
    added = (each for name, each in new.items() if name not in old)
    return all(each.default is not Parameter.empty or each.kind == Parameter.VAR_KEYWORD for each in added)


def broken(released, current):
    signatures = {fact.partition("(")[0]: fact for fact in current if "(" in fact}

    def holds(fact):
        successor = signatures.get(fact.partition("(")[0])
        return accepts_every_call(successor, fact) if successor else fact in current

    return [fact for fact in released if not holds(fact)]
