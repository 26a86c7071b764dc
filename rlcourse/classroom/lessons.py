"""The course's notebooks: finding, reading and running them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlcourse.lessons.catalogue import exercise


def notebooks() -> list[Path]:
    """The lessons in order: inside the installed package, or beside it in a checkout."""
    package = Path(__file__).parents[1]
    folder = (
        package / "notebooks" if (package / "notebooks").is_dir() else package.parent / "notebooks"
    )
    return sorted(folder.glob("[0-9][0-9]_*.ipynb"))


def chosen(lessons: Sequence[str] | None) -> list[Path]:
    """The notebooks of these lesson numbers, or all."""
    by_number = {path.name[:2]: path for path in notebooks()}
    wanted = [lesson.zfill(2) for lesson in lessons or by_number]
    if unknown := [lesson for lesson in wanted if lesson not in by_number]:
        raise ValueError(f"There is no lesson {unknown[0]}. There are: {', '.join(by_number)}.")
    return [path for number, path in by_number.items() if number in wanted]


def read(path: Path, solved: bool = False) -> Any:
    """A notebook; if `solved`, with the course's solution in each exercise cell."""
    import nbformat

    notebook = nbformat.read(path, as_version=4)
    for _, cell in tagged(notebook, "exercise") if solved else ():
        cell.source = exercise(exercise_name(cell)).solution().source
    return notebook


def tagged(notebook: Any, tag: str) -> list[tuple[int, Any]]:
    """(index, cell) for each cell that has `tag`."""
    return [(i, c) for i, c in enumerate(notebook.cells) if tag in c.metadata.get("tags", [])]


def exercise_name(cell: Any) -> str:
    return cell.metadata.get("rlcourse", {}).get("exercise", "")


def own_kernel() -> Any:
    """A manager for this interpreter's kernel: with no folders to search, no other is left."""
    from jupyter_client import AsyncKernelManager
    from jupyter_client.kernelspec import KernelSpecManager

    return AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
