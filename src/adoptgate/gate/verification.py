"""What `verify` found, and the checks that all kinds of evidence share."""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from adoptgate import __version__
from adoptgate.git.files import Committed
from adoptgate.git.repository import Repository
from adoptgate.report import folder, markdown
from adoptgate.report.model import Report
from adoptgate.snapshot.snapshot import lock_path
from adoptgate.spec.decoding import decode
from adoptgate.text import code
from adoptgate.trial.evidence import CRITERIA, LOCK

Read = Callable[[str], bytes]
_DECIDED_OF_A_RULE = ("metric", "rule", "status", "value", "interval", "bounds", "slices")


@dataclass
class Verification:
    verdict: str = ""
    agreed: list[str] = field(default_factory=list)
    differences: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def check(self, what: str, differences: Iterator[str]) -> None:
        found = list(differences)
        self.differences += found
        self.agreed += [] if found else [what]

    def check_base(
        self, repository: Repository | None, gate: str, base: str, files: Mapping[str, bytes]
    ) -> None:
        if repository is None or (repository.began_shallow and not repository.find(base)):
            self.unchecked.append(
                f"The base commit {code(base[:12])} is not here. Run this in a full clone to check "
                "that the rules were those of the base."
            )
        else:
            found = _unregistered(repository, gate, base, files)
            self.check("the rules are those of the base commit", found)


def against_the_stored(
    report: Report, read: Read, tool: str, decided: Sequence[str]
) -> Iterator[str]:
    """Wording may improve from release to release, so another's is held to `decided` alone."""
    claimed, found = json.loads(read(folder.JSON)), json.loads(report.model_dump_json())
    for key in found if tool == __version__ else decided:
        if key != "rules":
            yield from compare(key, claimed.get(key), found[key])
    if not isinstance(claimed["rules"], list) or len(claimed["rules"]) != len(found["rules"]):
        yield f"{code(folder.JSON)} does not list the rules that the criteria have."
        return
    for stated, rule in zip(claimed["rules"], found["rules"], strict=True):
        for key in rule if tool == __version__ else _DECIDED_OF_A_RULE:
            yield from compare(f"{rule['metric']}.{key}", stated.get(key), rule[key])
    if tool == __version__ and read(folder.MARKDOWN).decode() != markdown.render(report):
        yield f"{code(folder.MARKDOWN)} is not what the evidence gives."


def compare(name: str, stated: object, found: object) -> Iterator[str]:
    if isinstance(stated, dict) and isinstance(found, dict):
        for key in stated:  # a later release may add keys
            yield from compare(f"{name}.{key}", stated[key], found.get(key))
    elif isinstance(stated, list) and isinstance(found, list) and len(stated) == len(found):
        for index, pair in enumerate(zip(stated, found, strict=True)):
            yield from compare(f"{name}[{index}]", *pair)
    elif stated != found and not (
        isinstance(stated, float)
        and isinstance(found, float)
        and math.isclose(stated, found, rel_tol=1e-9, abs_tol=1e-12)
    ):
        yield f"{code(name)} is {code(stated)} in the report, but the evidence gives {code(found)}."


def _unregistered(
    repository: Repository, gate: str, base: str, files: Mapping[str, bytes]
) -> Iterator[str]:
    if not repository.find(base):
        yield f"This repository has no commit {code(base[:12])}, the recorded base."
        return
    for path, name in ((gate, CRITERIA), (lock_path(gate), LOCK)):
        if decode(Committed(repository, base).read(path) or b"") != decode(files[name]):
            yield f"{code(path)} at the base {code(base[:12])} is not the one in the evidence."
