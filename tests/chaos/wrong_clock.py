"""Sets the wall clock of chosen processes an hour ahead, with a small preloaded library."""

import os
import shutil
import subprocess
import sys
import time

_SOURCE = """
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
int clock_gettime(clockid_t clock, struct timespec *now) {
    int failed = syscall(SYS_clock_gettime, clock, now);
    if (!failed && clock == CLOCK_REALTIME) now->tv_sec += 3600;
    return failed;
}
"""


def hour_ahead(folder):
    """The environment that does it. Empty if there is no C compiler, or the library has no effect."""
    library = folder / "hour_ahead.so"
    if not shutil.which("cc"):
        return {}
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=_SOURCE, text=True)
    environment = {"LD_PRELOAD": str(library)}
    ask = [sys.executable, "-S", "-c", "import time; print(time.time())"]
    ahead = float(subprocess.check_output(ask, env=os.environ | environment)) - time.time()
    return environment if ahead > 3000 else {}
