"""python -m tests.reference > docs/reference.md: the reference page, from the docstrings."""

import ast
import inspect
import re
import sys
from functools import cache
from importlib import import_module
from pathlib import Path

MODULES = {
    "lmwire": "The core, which does no IO.",
    "lmwire_adapters": "Drivers, recordings and servers.",
    "lmwire_adapters.httpx": "What works through httpx.",
    "lmwire_adapters.aiohttp": "What works through aiohttp.",
    "lmwire_adapters.serve": "The ASGI applications.",
    "lmwire.kit": "What the author of a dialect needs.",
    "lmwire_statecharts": "Diagrams.",
}
OPENING = """# Reference

Every public name, with its signature and its docstring. This page is generated, so change the
docstrings and run `python -m tests.reference > docs/reference.md`.
"""


@cache
def parsed(module):
    return ast.parse(Path(import_module(module).__file__).read_text("utf-8"))


def definition(module, name):
    """The module that defines a name, the statement that does, and the docstring."""
    body = parsed(module).body
    for node, following in reversed(list(zip(body, [*body[1:], None], strict=True))):
        if isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            if node.name == name:
                return module, node, ast.get_docstring(node)
        elif isinstance(node, ast.Assign | ast.AnnAssign) and name == target_of(node):
            has_text = isinstance(following, ast.Expr) and isinstance(following.value, ast.Constant)
            return module, node, inspect.cleandoc(following.value.value) if has_text else None
    for node in ast.walk(parsed(module)):
        for alias in node.names if isinstance(node, ast.ImportFrom) else ():
            if (alias.asname or alias.name) == name:
                return definition(node.module, alias.name)
    raise LookupError(f"{module} has no {name}")


def target_of(node):
    return ast.unparse(node.target if isinstance(node, ast.AnnAssign) else node.targets[0])


def members(module, node):
    """A class's fields and public methods, with those that it inherits from private bases."""
    found = {}
    for base in reversed(getattr(import_module(module), node.name).__mro__):
        own = base.__name__ == node.name
        if base.__module__.startswith("lmwire") and (own or base.__name__ not in public_names()):
            for member in definition(base.__module__, base.__name__)[1].body:
                if isinstance(member, ast.AnnAssign) and "ClassVar" not in ast.unparse(member):
                    found[target_of(member)] = member
                elif isinstance(member, ast.FunctionDef | ast.AsyncFunctionDef):
                    found[member.name] = member
    return {name: member for name, member in found.items() if name[0] != "_" or name == "__init__"}


@cache
def public_names():
    return {name for module in MODULES for name in import_module(module).__all__}


def signature(node):
    arguments = re.sub(r"^(self|cls)(, )?", "", ast.unparse(node.args))
    returns = f" -> {ast.unparse(node.returns)}" if node.returns and node.name != "__init__" else ""
    if "property" in map(ast.unparse, node.decorator_list):
        return node.name + returns.replace(" ->", ":")
    prefix = "async " if isinstance(node, ast.AsyncFunctionDef) else ""
    return f"{prefix}{node.name}({arguments}){returns}"


def entry(name, module, node, docstring):
    """One name's section. Also the names in it that lack a docstring."""
    missing = [] if docstring else [name]
    head, methods = [], []
    if isinstance(node, ast.ClassDef):
        bases = [base for base in map(ast.unparse, node.bases) if base in public_names()]
        head.append(f"class {name}" + (f"({', '.join(bases)})" if bases else ""))
        for key, member in members(module, node).items():
            if isinstance(member, ast.AnnAssign):
                head.append(f"    {ast.unparse(member)}")
            elif key == "__init__":
                head.append(f"    {signature(member)}")
                docstring = "\n\n".join(filter(None, [docstring, ast.get_docstring(member)]))
            else:
                text = ast.get_docstring(member)
                missing += [] if text else [f"{name}.{key}"]
                methods.append(f"- `{signature(member)}`: {' '.join((text or '').split())}")
    elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        head.append(signature(node))
    else:
        head.append(ast.unparse(node))
    code = "\n".join(["```text", *head, "```"])
    sections = [f"### {name}", code, docstring, "\n".join(methods)]
    return "\n\n".join(filter(None, sections)), missing


def render():
    """The page, and the public names that have no docstring."""
    sections, missing, seen = [OPENING.strip()], [], set()
    for module, about in MODULES.items():
        sections.append(f"## `{module}`\n\n{about}")
        again = []
        for name in sorted(import_module(module).__all__, key=str.lower):
            home, node, docstring = definition(module, name)
            if (home, name) in seen:
                again.append(f"`{name}`")
                continue
            seen.add((home, name))
            section, lacking = entry(name, home, node, docstring)
            sections.append(section)
            missing += [f"{home}: {each}" for each in lacking]
        if again:
            sections.append(f"`{module}` also has {', '.join(again)}, as above.")
    return "\n\n".join(sections) + "\n", missing


if __name__ == "__main__":
    sys.stdout.buffer.write(render()[0].encode())
