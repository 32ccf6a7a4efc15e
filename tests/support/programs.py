"""Other programs, run to their end."""

import subprocess
import sys


def output_of(*command, **options):
    """Fails the test, with all that the program said, unless it succeeds."""
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def check_schema(name, *files):
    output_of(sys.executable, "-m", "check_jsonschema", f"--builtin-schema={name}", *files)
