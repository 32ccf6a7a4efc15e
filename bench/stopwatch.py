"""Runs a command, and prints its exit code, wall seconds, CPU seconds and peak kilobytes.

It is a process of its own because Linux counts a parent's memory towards its child's peak.
"""

import os
import sys
import time

began = time.perf_counter()
child = os.posix_spawn(
    sys.argv[1], sys.argv[1:], os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)]
)
_, status, used = os.wait4(child, 0)
seconds = time.perf_counter() - began
print(os.waitstatus_to_exitcode(status), seconds, used.ru_utime + used.ru_stime, used.ru_maxrss)
