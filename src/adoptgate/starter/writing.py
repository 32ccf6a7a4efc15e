"""Puts a new gate's files in the work tree: all of them or none, and never over another."""

from collections.abc import Mapping
from dataclasses import dataclass

from adoptgate.errors import Invalid
from adoptgate.gate import reviewing
from adoptgate.git.files import WorkTree
from adoptgate.host import Host
from adoptgate.snapshot import locking
from adoptgate.snapshot.identities import resolve
from adoptgate.snapshot.snapshot import Snapshot
from adoptgate.spec.samples import Sample, read_sample
from adoptgate.starter import files
from adoptgate.starter.files import Choices
from adoptgate.text import code, codes


@dataclass(frozen=True)
class _Draft(WorkTree):
    """The work tree as it would be."""

    new: Mapping[str, str]

    def read(self, path: str) -> bytes | None:
        return self.new[path].encode() if path in self.new else super().read(path)


def write(host: Host, choices: Choices) -> list[str]:
    """Returns the paths that it wrote."""
    root, new = host.repository.root, files.render(choices)

    def is_taken(path: str) -> bool:
        return (root / path).exists() or (root / path).is_symlink()

    if taken := [*filter(is_taken, new)]:
        raise Invalid(
            f"Nothing was written, since it would overwrite {codes(taken)}.",
            "Edit the gate that is there, or name a second one with `--criteria`.",
        )
    try:
        draft = Snapshot(_Draft(root, new), choices.gate, frozen=False)
        draft.lock = locking.lock_for(draft, resolve(draft))
        reviewing.review(host, draft)
    except Invalid as problem:
        raise Invalid(
            f"Nothing was written, since such a gate could not run. {problem.reason}",
            f"{problem.fix} Here, `--column` maps a column and `--price` gives a price.",
        ) from problem
    new |= {
        path: text
        for path, text in files.editor_schemas(choices.gate).items()
        if not is_taken(path)
    }
    for path, text in new.items():
        try:
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(text, "utf-8", newline="\n")
        except OSError as error:
            cause = f"{code(path)} cannot be written: {error.strerror}."
            raise Invalid(cause, "Make its folder writable.") from error
    return list(new)


def sample_at(host: Host, path: str, columns: Mapping[str, str]) -> Sample:
    if (content := WorkTree(host.repository.root).read(path)) is None:
        raise Invalid(f"{code(path)} was not found.", "Give the path of a file in the repository.")
    return read_sample(path, content, columns)
