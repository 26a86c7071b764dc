"""The files beside an instructor's file that an assignment uses."""

import ast
import os
import textwrap
from pathlib import Path

from rlcourse.lessons.own_files import OwnFile


def set_up(file: OwnFile) -> str:
    return textwrap.dedent(str(file.names.get("SETUP", ""))).strip()


def handed_out(file: OwnFile) -> dict[str, Path]:
    """By their paths from its folder: those in FILES, those that SETUP names or imports, and those
    that its code names and a docstring mentions."""
    folder, given = file.path.resolve().parent, ast.parse(set_up(file))
    answers = [getattr(each, "answer", None) for each in file.items]
    tasks = [file.names["__doc__"], *(each.__doc__ for each in answers if callable(each))]
    mentioned = [name for name in _named(file) if any(name in (task or "") for task in tasks)]
    paths = [folder / name for name in (*_named_in(given, folder), *mentioned)]

    modules = [n.module or "" for n in ast.walk(given) if isinstance(n, ast.ImportFrom)]
    modules += [a.name for n in ast.walk(given) if isinstance(n, ast.Import) for a in n.names]
    tops = {name.partition(".")[0] for name in modules}
    paths += [path for name, path in file.neighbours.items() if name.partition(".")[0] in tops]

    listed = file.names.get("FILES", ())
    for name in [listed] if isinstance(listed, str | Path) else listed:
        path = Path(os.path.normpath(folder / name))
        if not (path.exists() and folder in path.parents) or path == file.path.resolve():
            raise ValueError(
                f"FILES in {file.path.name} names {str(name)!r}. It must list files or folders "
                f"beside {file.path.name} that students may have."
            )
        paths += [path, *(each for each in path.rglob("*") if "__pycache__" not in each.parts)]
    files = sorted(each for each in paths if each.is_file() and each != file.path.resolve())
    return {each.relative_to(folder).as_posix(): each for each in files}


def used(file: OwnFile) -> dict[str, Path]:
    """All that it needs, and itself."""
    folder = file.path.resolve().parent
    modules = [each.relative_to(folder).as_posix() for each in file.neighbours.values()]
    names = sorted({*modules, *_named(file), *handed_out(file)})
    return {file.path.name: file.path, **{name: folder / name for name in names}}


def _named(file: OwnFile) -> list[str]:
    """All that its code names, whether students may have them or not."""
    return _named_in(ast.parse(file.path.read_bytes()), file.path.resolve().parent)


def _named_in(tree: ast.AST, folder: Path) -> list[str]:
    constants = (each.value for each in ast.walk(tree) if isinstance(each, ast.Constant))
    paths = (Path(os.path.normpath(folder / each)) for each in constants if isinstance(each, str))
    found = (each for each in paths if folder in each.parents and os.path.isfile(each))
    return [each.relative_to(folder).as_posix() for each in found]
