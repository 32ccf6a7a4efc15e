"""How much longer a CI run takes with 1,000 trials in the ledger than with none."""

import itertools
import subprocess

from adoptgate import digests
from adoptgate.ledger import branch, formats, reuse
from adoptgate.ledger.branch import BRANCH, INDEX, LOCAL
from adoptgate.trial import items, record
from bench import timing, workload
from bench.server import QuickServer
from tests.support.gates import JudgeGate
from tests.support.models import crossing

TRIALS, TRIALS_A_SAMPLE, ITEMS, RUNS = 1000, 5, 960, 5


def fill(gate, server):
    """Copies of one real rejection, each with its own candidate and five to a fresh sample.

    Each is a commit, as in a real ledger, but one `git fast-import` writes them all.
    """
    server.models["try8"] = crossing(ITEMS // 4)
    gate.propose("try8")
    timing.gate_run(gate, verdict="reject")
    index = [*map(formats.read_entry, gate.git("show", f"{BRANCH}:{INDEX}").encode().splitlines())]
    real, tip = index[0], gate.git("rev-parse", BRANCH)
    tree = gate.git("rev-parse", f"{BRANCH}:{real.folder}")
    read = {file.name: file.read_bytes() for file in timing.reports(gate).iterdir()}
    stream = [f"reset {LOCAL}\nfrom {tip}\n".encode()]
    for number in range(1, TRIALS):
        trial, sample = digests.short(number), digests.of(number // TRIALS_A_SAMPLE)
        if number == 1 or number % TRIALS_A_SAMPLE == 0:
            of_sample = renamed_items(read[record.ITEMS], sample)
        candidate = real.candidate.model_copy(update={"fingerprint": trial, "identity": trial})
        names = {"trial": trial, "run": f"run-{number}", "sample": sample, "candidate": candidate}
        index.append(entry := real.model_copy(update=names))
        own = {name: read[name] + b" " * number for name in ("report.md", record.RECORD)}
        files = {f"{entry.folder}/{name}": content for name, content in (own | of_sample).items()}
        if number == TRIALS - 1:
            lines = b"".join(one.line() + b"\n" for one in index)
            files |= {INDEX: lines, "README.md": branch._front_page(index)}
        stream.append(f"commit {LOCAL}\ncommitter Bench <bench@example.invalid> now\n".encode())
        stream.append(f"data 0\nM 040000 {tree} {entry.folder}\n".encode())
        for path, content in files.items():
            stream.append(
                b"M 644 inline %b\ndata %d\n%b\n" % (path.encode(), len(content), content)
            )
    command = ["git", "-c", "core.compression=1", "fast-import", "--quiet", "--date-format=now"]
    subprocess.run(command, cwd=gate.root, input=b"".join(stream), check=True)


def renamed_items(content, sample):
    stored = items.parse_items(content)
    for item in stored:
        item.digest = digests.of([sample, item.id])
        item.text = item.digest[:16]
    return {record.ITEMS: bytes(items.render_items(stored)), reuse.KEYS: reuse.item_keys(stored)}


def new_trials(server, *, full):
    """Each call of the result tries another candidate on a fresh sample, from a depth-1 clone."""
    gate = workload.judge_gate(server, workload.answers(ITEMS))
    if full:
        fill(gate, server)
    gate.amend({"max_attempts": 99}, sample=workload.answers(ITEMS, first=ITEMS))
    origin, numbers = gate.add_origin(), itertools.count()
    gate.git("-C", str(origin), "repack", "-adbq")  # as a forge keeps it

    def run():
        runner = JudgeGate(timing.scratch() / "repo", clone_of=origin, depth=1)
        runner.propose(f"try{next(numbers)}")
        return timing.gate_run(runner, "--push", verdict="adopt")

    run()  # the first also pays for the incumbent
    return run


def main():
    server = QuickServer()
    runs = {full: new_trials(server, full=full) for full in (False, True)}
    empty, full = timing.in_turns(runs, RUNS).values()
    added = full.seconds - empty.seconds
    row = [empty, full, f"{added:.2f} s", *timing.against("under 1 s", added < 1)]
    timing.show("A long ledger", ["New ledger", f"{TRIALS:,} trials", "Added"], [row])


if __name__ == "__main__":
    main()
