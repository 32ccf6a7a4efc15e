"""What `verify` found, and the checks that trials and calibrations share."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from adoptgate.git.files import Committed
from adoptgate.git.repository import Repository
from adoptgate.snapshot.snapshot import lock_path
from adoptgate.spec.decoding import decode
from adoptgate.text import code
from adoptgate.trial.evidence import CRITERIA, LOCK

Read = Callable[[str], bytes]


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
