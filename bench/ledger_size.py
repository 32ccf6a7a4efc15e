"""How much longer a CI run takes with 1,000 trials in the ledger than with none."""

import os
import statistics
import tempfile
import time
from pathlib import Path

from adoptgate import digests
from adoptgate.git.repository import Repository
from adoptgate.ledger import overlap
from adoptgate.ledger.branch import Ledger
from adoptgate.trial import evidence, items
from tests.support.gates import JudgeGate
from tests.support.models import ModelServer, crossing

TRIALS, TRIALS_A_SAMPLE, ITEMS, REPEATS = 1000, 5, 960, 5


def fill(gate, server):
    """Copies of one real rejection, each with its own candidate and five to a fresh sample."""
    server.models["try8"] = crossing(ITEMS // 4)
    gate.propose("try8")
    result = gate.run()
    files = {name: (result.out / name).read_bytes() for name in (*evidence.FILES, "report.md")}
    with Repository(gate.root, os.environ) as repository:
        ledger = Ledger(repository)
        model = ledger.entries[0]
        for number in range(1, TRIALS):
            trial, sample = digests.short(number), digests.of(number // TRIALS_A_SAMPLE)
            if number % TRIALS_A_SAMPLE == 0 or number == 1:
                stored = items.parse(files[evidence.ITEMS])
                for item in stored:
                    item.digest = digests.of([sample, item.id])
                    item.text = item.digest[:16]
                files |= {evidence.ITEMS: items.render(stored), overlap.KEYS: overlap.keys(stored)}
            own = {name: files[name] + b" " * number for name in ("report.md", evidence.RECORD)}
            candidate = model.candidate.model_copy(update={"essence": trial, "identity": trial})
            changes = {"trial": trial, "run": f"run-{number}", "sample": sample}
            ledger.write(model.model_copy(update=changes | {"candidate": candidate}), files | own)


def time_runs(folder, server, *, full):
    gate = JudgeGate(folder / "repo").set_up(server, size=ITEMS)
    if full:
        fill(gate, server)
    gate.git("checkout", "-q", "main")
    gate.amend({"max_attempts": 99}, sample=[*fresh_sample()])
    origin = gate.add_origin()
    gate.git("-C", str(origin), "repack", "-adbq")  # as a forge keeps it
    seconds = []
    for number in range(REPEATS + 1):
        runner = JudgeGate(folder / f"runner{number}", clone_of=origin, depth=1)
        runner.propose(f"try{number}")
        began = time.perf_counter()
        process = runner.spawn("run", "--base", "main", "--push")
        output = process.communicate()[0]
        seconds.append(time.perf_counter() - began)
        assert process.returncode == 0, output
    return statistics.median(seconds[1:])  # the first also pays for the incumbent


def fresh_sample():
    for number in range(ITEMS, 2 * ITEMS):
        yield {"id": f"b{number}", "input": f"question {number}", "output": f"answer {number}"}


def main():
    with tempfile.TemporaryDirectory() as folder, ModelServer() as server:
        empty = time_runs(Path(folder, "empty"), server, full=False)
        full = time_runs(Path(folder, "full"), server, full=True)
    print(f"A new trial from a depth-1 clone: {empty:.2f} s with an empty ledger, ", end="")
    print(f"{full:.2f} s with {TRIALS:,} trials ({full - empty:+.2f} s).")


if __name__ == "__main__":
    main()
