"""python -m tests.reference > docs/reference.md: the reference page, from the docstrings.

It reads the source rather than the objects, because only the source has the docstrings of type
aliases, and the annotations as their author wrote them.
"""

import ast
import inspect
import sys
import textwrap
import typing
from collections import Counter
from copy import deepcopy
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

OPENING = """# Reference

Every public name, with its signature and its docstring. A subclass lists only what it adds to its
base. This page is generated: change the docstrings, then run
`python -m tests.reference > docs/reference.md`."""

# The public modules. A name that several of them export is described under the first.
MODULES = {
    "lmwire": "The core, which does no IO.",
    "lmwire.detectors": "Ready-made detectors of private values.",
    "lmwire.statechart": "The tables that `StreamMachine` runs on.",
    "lmwire_adapters.httpx": "What works through httpx.",
    "lmwire_adapters.aiohttp": "What works through aiohttp.",
    "lmwire_adapters.urllib3": "What works through urllib3.",
    "lmwire_adapters.auth": "Cloud credentials, for a source's `auth=`.",
    "lmwire_adapters.serve": "The ASGI applications.",
    "lmwire_adapters": "The drivers, which do the IO, and recordings.",
    "lmwire.kit": "What the author of a dialect needs.",
    "lmwire_conformance.trace": "Checks a sequence of events.",
    "lmwire_conformance.strategies": "Hypothesis strategies, which need the extra `testing`.",
    "lmwire_statecharts": "Diagrams of the state machines.",
    "lmwire_statecharts.trace": "Finds the path that a recording takes through them.",
}

# The index of `lmwire` goes by topic, and a name's topic by the module that defines it.
TOPICS = {
    "requests": (
        "vocabulary.request",
        "vocabulary.config",
        "dialects.prepare",
        "server.openai_chat",
    ),
    "messages and their parts": ("vocabulary.message", "vocabulary.parts"),
    "responses": ("vocabulary.response",),
    "events": ("vocabulary.events", "materialize", "pipeline.stop"),
    "JSON": ("vocabulary.json",),
    "errors and limits": ("vocabulary.errors", "vocabulary.limits"),
    "guards": ("guards",),
    "providers": ("dialects",),
    "the machines' outputs": ("machine.outputs", "pipeline.reports"),
    "the state machines": ("machine", "pipeline"),
    "translation and gateways": ("server",),
}

# Members that only lmwire itself calls. They have no underscore because its other modules do.
INTERNAL = {
    "AsyncStream.__init__",
    "SyncStream.__init__",
    "StreamWriter.__init__",
    "Block.__init__",
    "Block.add_arguments",
    "Block.template",
    "Reader.slots",
    "Reader.unmapped",
    "Block.take_arguments",
    "Draft.__init__",
    "Trace.__init__",
    "Losses.__init__",
    "StreamSupervisor.machines",
    "StreamSupervisor.phase",
    "Requirement.has",
    "checks_anything",
    "is_async",
    "Exchange.request",
    "Exchange.reading_request",
    "Exchange.lines",
    "Exchange.reframed",
    "ends_chunk",
    "separator",
    "marks",
}

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
WIDTH = 96


class Definition(NamedTuple):
    module: str
    node: ast.stmt
    docstring: str | None


@cache
def parsed(module):
    return ast.parse(Path(import_module(module).__file__).read_text("utf-8"))


def name_of(node):
    """The name that a statement defines, if it defines one."""
    if isinstance(node, ast.AnnAssign):
        return ast.unparse(node.target)
    if isinstance(node, ast.Assign):
        return ast.unparse(node.targets[0])
    return getattr(node, "name", None)


def definitions(module, body):
    """What a module or a class defines. Of overloads the last counts, and a setter never does."""
    found = {}
    for node, following in zip(body, [*body[1:], None], strict=True):
        if name_of(node) is None or f"{name_of(node)}.setter" in decorators(node):
            continue
        docstring = None
        if isinstance(node, (ast.ClassDef, *FUNCTIONS)):
            docstring = ast.get_docstring(node)
        elif isinstance(following, ast.Expr) and isinstance(following.value, ast.Constant):
            docstring = inspect.cleandoc(following.value.value)
        found[name_of(node)] = Definition(module, node, docstring)
    return found


def decorators(node):
    return [ast.unparse(decorator) for decorator in getattr(node, "decorator_list", ())]


@cache
def definition(module, name):
    """Follows a name through the project's imports. None if it comes from elsewhere."""
    if found := definitions(module, parsed(module).body).get(name):
        return found
    for node in ast.walk(parsed(module)):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("lmwire"):
            for alias in node.names:
                if (alias.asname or alias.name) == name:
                    return definition(node.module, alias.name)
    return None


@cache
def exports():
    """Each public definition, as (its module, its name), with the first module that exports it."""
    found = {}
    for module in MODULES:
        for name in import_module(module).__all__:
            found.setdefault((definition(module, name).module, name), module)
    return found


def is_public(kind):
    return (kind.__module__, kind.__name__) in exports()


def own_classes(kind):
    """A class and those of its bases that are the project's, nearest first."""
    if typing.is_typeddict(kind):  # its bases are not in its MRO
        module = import_module(kind.__module__)
        names = map(ast.unparse, definition(kind.__module__, kind.__name__).node.bases)
        return [kind, *(getattr(module, name) for name in names if name != "TypedDict")]
    return [base for base in kind.__mro__ if base.__module__.startswith("lmwire")]


def attributes(kind):
    """What a class defines, led by the attributes that its constructor sets with an annotation."""
    module = kind.__module__
    defined = definitions(module, definition(module, kind.__name__).node.body)
    found = {}
    for node in defined["__init__"].node.body if "__init__" in defined else ():
        if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Attribute):
            bare = ast.AnnAssign(node.target, node.annotation, None, simple=0)
            found[node.target.attr] = Definition(module, bare, None)
    return found | defined


def members(kind):
    """A class's public fields and methods, less those that a public base already describes."""
    public_bases = filter(is_public, own_classes(kind)[1:])
    described = {each for base in public_bases for each in own_classes(base)}
    found, inherited = {}, set()
    for base in reversed(own_classes(kind)):
        for name, member in attributes(base).items():
            if base in described:
                inherited.add(name)
            elif INTERNAL & {name, f"{base.__name__}.{name}"}:
                found.pop(name, None)
            elif member.docstring or name == "__init__":
                found[name] = member
            elif name in found:
                found[name] = member._replace(docstring=found[name].docstring)
            elif name not in inherited:
                found[name] = member
    if f"{kind.__name__}.__init__" in INTERNAL:
        found.pop("__init__", None)
    return {name: member for name, member in found.items() if is_shown(name, member.node)}


def is_shown(name, node):
    return (name == "__init__" or not name.startswith("_")) and not isinstance(node, ast.Assign)


class Readable(ast.NodeTransformer):
    """Rewrites an annotation in terms that a reader can look up on the page."""

    def __init__(self, module):
        self.module = module

    def visit_Name(self, node):
        found = definition(self.module, node.id)
        if found is None or (found.module, node.id) in exports():
            return node
        if isinstance(found.node, ast.Assign) and not isinstance(found.node.value, ast.Call):
            return readable(found.module, found.node.value)  # a private alias is spelled out
        return node

    def visit_Constant(self, node):
        if isinstance(node.value, str) and definition(self.module, node.value):
            return ast.Name(node.value)  # a class that names itself, in quotes
        return node

    def visit_Subscript(self, node):
        name = ast.unparse(node.value)
        if name == "Or":  # a field that also takes a shorthand
            stored, short = (ast.unparse(self.visit(each)) for each in node.slice.elts)
            if stored.endswith(" | None"):
                return ast.Name(f"{stored.removesuffix(' | None')} | {short} | None")
            return ast.Name(f"{stored} | {short}")
        return node if name == "Literal" else self.generic_visit(node)


def readable(module, annotation):
    return Readable(module).visit(deepcopy(annotation))


def declaration(module, name, annotation, default=None):
    """A parameter or a field, as `name: type = default`."""
    text = name if annotation is None else f"{name}: {ast.unparse(readable(module, annotation))}"
    if default is None:
        return text
    value = ast.unparse(default)
    if value.startswith(("_", "field(")) or (value.isupper() and value.isidentifier()):
        constant = getattr(import_module(module), value, ...)
        value = repr(constant) if isinstance(constant, int | float | tuple | None) else "..."
    return f"{text} = {value}"


def parameters(module, arguments):
    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults
    for each, default in zip(positional, defaults, strict=True):
        if each.arg not in ("self", "cls", "draw"):  # Hypothesis supplies `draw`
            yield declaration(module, each.arg, each.annotation, default)
    if arguments.vararg:
        yield declaration(module, f"*{arguments.vararg.arg}", arguments.vararg.annotation)
    elif arguments.kwonlyargs:
        yield "*"
    for each, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True):
        yield declaration(module, each.arg, each.annotation, default)
    if arguments.kwarg:
        yield declaration(module, f"**{arguments.kwarg.arg}", arguments.kwarg.annotation)


def result_type(module, node):
    """What a call returns, which some decorators change."""
    written = ast.unparse(readable(module, node.returns))
    if "st.composite" in decorators(node):
        return f"st.SearchStrategy[{written}]"
    if {"contextmanager", "asynccontextmanager"} & set(decorators(node)):
        return "Abstract" + written.replace("Iterator", "ContextManager", 1)
    return written


def signature(name, function, width=WIDTH):
    """A function's signature, with a parameter on each line if it is wider than `width`."""
    module, node, _ = function
    if {"property", "cached_property"} & set(decorators(node)):
        return declaration(module, name, node.returns)
    returns = "" if node.name == "__init__" else f" -> {result_type(module, node)}"
    if isinstance(node, ast.AsyncFunctionDef) and "asynccontextmanager" not in decorators(node):
        name = f"async {name}"
    listed = list(parameters(module, node.args))
    line = f"{name}({', '.join(listed)}){returns}"
    if len(line) <= width:
        return line
    return "\n".join([f"{name}(", *(f"    {each}," for each in listed), f"){returns}"])


def class_parts(name, found):
    """A class's outline, and the paragraphs that follow its docstring."""
    kind = getattr(import_module(found.module), name)
    bases = [base.__name__ for base in own_classes(kind)[1:] if is_public(base)]
    bases = bases[:1] + [base.__name__ for base in kind.__bases__ if base.__module__ == "builtins"]
    bases = [base for base in bases if base not in ("object", "dict", "tuple")]
    bases = [f"builtins.{base}" if base == name else base for base in bases]
    outline = [f"class {name}({', '.join(bases)})" if bases else f"class {name}"]
    outline += [f"    {member.name} = {member.value!r}" for member in enum_members(kind)]
    paragraphs, items = [], []
    for key, member in members(kind).items():
        _, node, docstring = member
        if isinstance(node, ast.AnnAssign):
            outline.append(f"    {field(key, member)}")
            items += [f"- `{key}`: {one_line(docstring)}"] if docstring else []
        elif key == "__init__":
            outline.append(textwrap.indent(signature("__init__", member), "    "))
            paragraphs.append(docstring)
        else:
            label = f"{name}.{key}" if "classmethod" in decorators(node) else key
            items.append(f"- `{signature(label, member, sys.maxsize)}`: {one_line(docstring)}")
    return "\n".join(outline), [*paragraphs, "\n".join(items)]


def enum_members(kind):
    return getattr(kind, "__members__", {}).values()


def field(name, member):
    module, node, _ = member
    if ast.unparse(node.annotation).startswith("ClassVar[Literal"):
        return f"{name} = {ast.unparse(node.value)}"  # the tag that tells a union's members apart
    return declaration(module, name, node.annotation, node.value)


def one_line(text):
    return " ".join((text or "").split())


def entry(name, found):
    """One name's section."""
    paragraphs = []
    if isinstance(found.node, ast.ClassDef):
        outline, paragraphs = class_parts(name, found)
    elif isinstance(found.node, FUNCTIONS):
        outline = signature(name, found)
    elif isinstance(found.node, ast.AnnAssign):
        outline = declaration(found.module, name, found.node.annotation)
    elif name.isupper():  # a constant, whose value is too long to show
        outline = f"{name}: {type(getattr(import_module(found.module), name)).__name__}"
    else:
        value = ast.unparse(readable(found.module, found.node.value))
        outline = textwrap.fill(f"{name} = {value}", WIDTH, subsequent_indent="    ")
    sections = [f"### {name}", f"```text\n{outline}\n```", found.docstring, *paragraphs]
    return "\n\n".join(filter(None, sections))


def topic(module, found):
    """The row of the index that a name goes in."""
    if module != "lmwire":
        return f"`{module}`"
    home = found.module.removeprefix("lmwire.")
    return next(f"`lmwire`: {name}" for name, homes in TOPICS.items() if home.startswith(homes))


def described_in(module):
    """The names that have their sections under this module, in alphabetical order."""
    return sorted(
        (name for (_, name), first in exports().items() if first == module), key=str.lower
    )


def index():
    rows, seen = {f"`lmwire`: {name}": [] for name in TOPICS}, Counter()
    for module in MODULES:
        for name in described_in(module):
            anchor = name.lower()
            suffix = f"-{seen[anchor]}" if seen[anchor] else ""  # as GitHub numbers repeats
            seen[anchor] += 1
            row = rows.setdefault(topic(module, definition(module, name)), [])
            row.append(f"[{name}](#{anchor}{suffix})")
    lines = [f"| {title} | {', '.join(links)} |" for title, links in rows.items()]
    return "\n".join(["| Module | Names |", "|---|---|", *lines])


def render():
    """The page: an index, then each module's names."""
    sections = [OPENING, index()]
    for module, about in MODULES.items():
        names = described_in(module)
        if again := [f"`{name}`" for name in import_module(module).__all__ if name not in names]:
            about += f" It also exports {', '.join(again)}, described above."
        sections += [f"## `{module}`", about]
        sections += [entry(name, definition(module, name)) for name in names]
    return "\n\n".join(sections) + "\n"


if __name__ == "__main__":
    sys.stdout.buffer.write(render().encode())
