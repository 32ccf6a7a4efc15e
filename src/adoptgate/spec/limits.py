"""How large a gate's files may be. Each limit is well above real use.

The size of a data file is limited where it is read, in `git/files.py`.
"""

DOCUMENT_BYTES = 2_000_000
"""Criteria, lineups, locks, prompts and settings files."""
VALUES = 100_000
"""In one document, with its aliases expanded."""
CHARACTERS = 10_000_000
"""In one document, with its aliases expanded; and again in all that it includes."""
DEPTH = 50
NAME_CHARACTERS = 1_000
"""An id, or the name of a judge or annotator, in a data file."""
NUMBER = 10**12
PATTERN_SECONDS = 1.0
PATTERN_SIZE = 100_000
"""Of a regular expression, with its counted repeats written out."""
REPLY_CHARACTERS = 2_000_000
