"""Writes the reference of the commands and of the Python API, below each page's marker. Run `make docs`.

The text must not depend on the version of Python or click, so it uses none of their formatting. The API is read from
the source and not imported, so that torch is not needed.
"""

import ast
import inspect
import re
from pathlib import Path

import click
from recorder.apps.main import COMMANDS, cli

PROJECT = Path(__file__).parents[1]
MARKER = "<!-- `make docs` writes the rest of this page from the code. -->\n"
RETURNED = {"Dataset": ["Episode"], "export_dataset": ["Written"]}  # not exported, but users get them
INTERNAL = {
    "CollectionInfo": {"from_info", "for_info"},
    "Config": {"output_size"},
    "Dataset": {"damaged_files", "reconciled", "stored", "stored_cameras", "stored_key", "unflagged", "waiting"},
    "DatasetWriter": {"__init__"},
    "DriverTransport": {"__init__", "pollable"},
    "Episode": {"dataset", "entry", "record", "judged"},
}
FIELDS_ELSEWHERE = {"Config"}
SHARED_FROM = 5  # this many options of an earlier command are named, and not described again
WIDTH = 116


def table(heads, rows):
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in (heads, *rows)]
    return "\n".join([lines[0], "|---" * len(heads) + "|", *lines[1:]])


def paragraphs(text):
    for paragraph in inspect.cleandoc(text).split("\n\n"):
        if paragraph.startswith("\b\n"):  # click's mark for text that keeps its lines
            yield f"```text\n{paragraph[2:]}\n```"
        else:
            yield re.sub(r"docs/(\S+\.md)", r"[\1](../\1)", " ".join(paragraph.split()))


def value_name(option):
    if option.is_flag or option.metavar:
        return option.metavar or ""
    if isinstance(option.type, click.Choice):
        return "|".join(option.type.choices)
    kinds = {click.Path: "PATH", click.types.IntParamType: "N", click.types.FloatParamType: "NUMBER"}
    return next((name for kind, name in kinds.items() if isinstance(option.type, kind)), "TEXT")


def option_row(option):
    assert option.help, f"{option.opts[0]} needs a help text"
    text, _, default = option.help.removesuffix("]").partition("  [default: ")
    if not default and option.default is True:
        default = "on"
    elif not default and type(option.default) in (str, int, float) and option.default != "":
        default = f"`{option.default}`"
    names = f"{', '.join([*option.opts, *option.secondary_opts])} {value_name(option)}".strip()
    repeats = " Can be repeated." * (option.multiple and "Repeat" not in text)
    return f"`{names}`", text + repeats, "required" if option.required else default


def commands():
    yield "## All commands"
    yield table(["Command", "Job"], [(f"[`{name}`](#{name})", job) for name, job in COMMANDS.items()])
    described = {}
    for name in COMMANDS:
        command = cli.get_command(click.Context(cli), name)
        arguments = [each.metavar or each.name.upper() for each in command.params if isinstance(each, click.Argument)]
        rows = [option_row(each) for each in command.params if isinstance(each, click.Option) and not each.hidden]
        yield f"## {name}"
        yield f"```text\n{' '.join(['recorder', name, '[OPTIONS]', *arguments])}\n```"
        yield from paragraphs(command.help)
        other = max(described, key=lambda other: len(described[other] & set(rows)), default=None)
        shared = [row for row in rows if row in described.get(other, ())]
        own = [row for row in rows if row not in shared or len(shared) < SHARED_FROM]
        described[name] = set(rows)
        yield table(["Option", "Meaning", "Default"], own)
        if own != rows:
            flags = ", ".join(re.match(r"`[a-z-]+", row[0])[0] + "`" for row in shared)
            yield f"It also takes these options of [`{other}`](#{other}): {flags}."


def parameter(argument, default=None, stars=""):
    annotation = f": {ast.unparse(argument.annotation)}" if argument.annotation else ""
    return stars + argument.arg + annotation + (f" = {ast.unparse(default)}" if default else "")


def signature(function, name):
    """One line, or a line for each parameter if that is too long."""
    returns = ast.unparse(function.returns)
    if any(ast.unparse(decorator).endswith("property") for decorator in function.decorator_list):
        return f"{name}: {returns}"
    given = function.args
    defaults = [None] * (len(given.args) - len(given.defaults)) + given.defaults
    words = [parameter(*pair) for pair in zip(given.args, defaults, strict=True) if pair[0].arg not in ("self", "cls")]
    words += [parameter(given.vararg, stars="*")] if given.vararg else ["*"] * bool(given.kwonlyargs)
    words += map(parameter, given.kwonlyargs, given.kw_defaults)
    words += [parameter(given.kwarg, stars="**")] if given.kwarg else []
    end = ")" if returns == "None" else f") -> {returns}"
    line = f"{name}({', '.join(words)}{end}"
    return line if len(line) <= WIDTH else "\n    ".join([f"{name}(", *(f"{word}," for word in words)]) + f"\n{end}"


def definition(node, lines):
    """A function, or a class with its fields and with the methods that have a docstring."""
    yield f"### {node.name}"
    assert ast.get_docstring(node), f"{node.name} needs a docstring"
    if isinstance(node, ast.FunctionDef):
        yield f"```python\n{signature(node, node.name)}\n```"
    yield from paragraphs(ast.get_docstring(node))
    rows, long_ones = [], []
    for member in node.body if isinstance(node, ast.ClassDef) else ():
        is_field = isinstance(member, ast.Assign | ast.AnnAssign) and node.name not in FIELDS_ELSEWHERE
        if not is_field and not isinstance(member, ast.FunctionDef):
            continue
        name = re.match(r"\w+", ast.unparse(member))[0] if is_field else member.name
        if name in INTERNAL.get(node.name, ()) or re.match(r"_[^_]", name):
            continue
        if is_field:
            comment = lines[member.lineno - 1].partition("  # ")[2]
            rows.append((f"`{ast.unparse(member)}`", comment and f"{comment[0].upper()}{comment[1:]}."))
        elif (text := ast.get_docstring(member) or "") or name == "__init__":
            is_on_class = "classmethod" in map(ast.unparse, member.decorator_list)
            called = signature(member, node.name if name == "__init__" else f"{node.name}." * is_on_class + name)
            if "\n" in called:
                long_ones += [f"```python\n{called}\n```", *filter(None, paragraphs(text))]
            else:
                rows.append((f"`{called}`", " ".join(paragraphs(text))))
    yield from long_ones
    if any(meaning for _, meaning in rows):
        yield table(["Member", "Meaning"], rows)
    elif rows:
        yield "\n".join(f"- {member}" for member, _ in rows)


def api():
    for package in ("recorder", "recorder.training"):
        yield f"## `{package}`"
        folder = PROJECT / package.replace(".", "/")
        exports = ast.parse((folder / "__init__.pyi").read_text("utf-8")).body
        for name, module in sorted((each.names[0].name, each.module) for each in exports):
            source = (folder / f"{module.replace('.', '/')}.py").read_text("utf-8")
            nodes = {getattr(node, "name", None): node for node in ast.parse(source).body}
            for each in (name, *RETURNED.get(name, ())):
                yield from definition(nodes[each], source.splitlines())


def pages():
    """Each page's path, and the text that it should have."""
    for blocks in (commands, api):
        path = PROJECT / f"docs/reference/{blocks.__name__}.md"
        by_hand = path.read_text("utf-8").partition(MARKER)[0]
        yield path, "\n".join([by_hand + MARKER, "\n\n".join(blocks()), ""])


if __name__ == "__main__":
    for page, text in pages():
        page.write_text(text, "utf-8")
