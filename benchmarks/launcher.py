"""Run a command, then print its seconds and peak bytes as the last line of standard error.

A child's peak memory starts from its parent's, so commands are started from this small process.
"""

import os
import sys
import time

if __name__ == "__main__":
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
    unit = 1 if sys.platform == "darwin" else 1024
    print(f"\n{time.perf_counter() - start} {usage.ru_maxrss * unit}", file=sys.stderr)
    sys.exit(os.waitstatus_to_exitcode(status))
