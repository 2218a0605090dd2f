"""Starts `lanes` commands as forks of a process that has done their imports, which are most of a node's start."""

import importlib
import json
import os
import signal
import subprocess
import sys
import time

_PRELOADED = ("lanes.cli.main", "lanes.cli.run", "lanes.partners.session")


class Forker:
    """Its `start` can stand in for `Project.launch`."""

    def __init__(self):
        self._server = subprocess.Popen(
            [sys.executable, "-P", __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def start(self, arguments, folder, environment, log):
        log.touch()
        return _Fork(self, self.ask("start", arguments, str(folder), environment, str(log)))

    def ask(self, *request):
        print(json.dumps(request), file=self._server.stdin, flush=True)
        return json.loads(self._server.stdout.readline())

    def close(self):
        self._server.communicate()


class _Fork:
    """As much of a Popen as tests use."""

    def __init__(self, forker, pid):
        self.pid, self.returncode, self._forker = pid, None, forker

    def poll(self):
        if self.returncode is None:
            self.returncode = self._forker.ask("poll", self.pid)
        return self.returncode

    def wait(self):
        while self.poll() is None:
            time.sleep(0.005)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _serve():
    """Returns only in a fork, with what it is to run."""
    for line in sys.stdin:
        verb, *details = json.loads(line)
        if verb == "poll":
            ended, status = os.waitpid(details[0], os.WNOHANG)
            answer = os.waitstatus_to_exitcode(status) if ended else None
        elif not (answer := os.fork()):
            return details
        print(json.dumps(answer), flush=True)
    sys.exit()


def _become(arguments, folder, environment, log):
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    with open(os.devnull) as nothing, open(log, "w") as output:  # noqa: PTH123
        for file, number in ((nothing, 0), (output, 1), (output, 2)):
            os.dup2(file.fileno(), number)
    sys.argv = ["lanes", *arguments]
    sys.modules["lanes.cli.main"].main()


if __name__ == "__main__":
    for module in _PRELOADED:
        importlib.import_module(module)
    _become(*_serve())
