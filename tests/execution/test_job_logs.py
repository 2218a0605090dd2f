"""Each attempt's log: whose lines it gets, what it keeps of them, and `lanes logs`."""

import json
import re
import signal
import subprocess
from collections import defaultdict

import psutil
import pytest

from lanes.host.attempt_log import Backlog
from lanes.host.logs import node_log
from lanes.host.printed_text import PrintedText
from lanes.model import redaction
from lanes.model.context import Context
from tests.support.project import ASYNC, LANES, PROCESS, Project

SECRET = "opensesame"
LEDGER = {"ledger": {"url": "http://127.0.0.1:1", "headers": {"X-Key": {"env": "LEDGER_KEY"}}}}


def kept(project):
    """The lines of each job, by its key."""
    texts = defaultdict(str)
    query = "select key, text from lanes.logs join lanes.operations on id = job_id order by attempt, start"
    for key, text in project.query(query):
        texts[key] += text
    return {key: text.splitlines() for key, text in texts.items()}


def test_every_route_out_of_a_job_reaches_its_log_and_names_it_in_the_nodes(project):
    tasks = r"""
        import logging
        print("at import", file=sys.stderr)

        def talk(ctx):
            ctx.log.warning("two\nlines")
            logging.getLogger("library").info("long " * 2000)
            ctx.log.debug("below the level")
            print("print", os.environ["LEDGER_KEY"])
            sys.stderr.buffer.write(b"\xff \0 \x1b[2J\r\n")
            subprocess.run("printf 'split opens'; sleep 0.05; echo esame >&2", shell=True)

        @app.task(lane="light", key="plain")
        def plain(ctx: lanes.Context):
            talk(ctx)
            ctypes.CDLL(None).puts(b"from C")
            print("no end", end="")

        @app.task(lane="external", key="async")
        async def in_loop(ctx: lanes.Context):
            async def child():
                print("child task")
            talk(ctx)
            await asyncio.gather(child())
            await asyncio.to_thread(print, "thread")
            await asyncio.get_running_loop().run_in_executor(None, print, "executor")
            await ctx.compute(os.system, "printf compute")
            await (await asyncio.create_subprocess_exec("echo", "exec", stderr=subprocess.STDOUT)).wait()
            assert subprocess.check_output(["echo", "its own"]) == b"its own\n"
            print("no end", end="")

        @app.task(lane="external", key="silent")
        async def silent():
            await asyncio.sleep(0.2)
    """
    project.write(tasks, partners=LEDGER, log={"format": "json"})
    plain = project.enqueue("plain", "plain")
    project.enqueue("in_loop", "async")
    silent = project.enqueue("silent", "silent")
    log = project.drain(LEDGER_KEY=SECRET).log
    both = ["two", "lines", "long " * 2000, "print ***", "\\xff \\x00 \x1b[2J", "split ***", "no end"]
    expected = {
        "plain": sorted([*both, "from C"]),
        "async": sorted([*both, "child task", "thread", "executor", "compute", "exec"]),
    }
    assert {key: sorted(lines) for key, lines in kept(project).items()} == expected
    said = defaultdict(list)
    for record in (json.loads(line) for line in log.splitlines() if line.startswith("{")):
        said[record.get("key")] += record["message"].replace("\0", r"\x00").split("\n")
    assert "at import" in said.pop(None)
    assert {key: sorted(lines) for key, lines in said.items()} == expected

    printed = re.sub(r"(?m)^\d{4}\S+ \S+ \S+ ", "", project.command("logs", plain).stdout)
    assert printed.splitlines() == [
        *("Attempt 1", "WARNING two", "    lines", "INFO    " + "long " * 2000, "PRINT   print ***"),
        *(r"PRINT   \xff \x00 \x1b[2J", "PRINT   split ***", "PRINT   from C", "PRINT   no end"),
    ]
    assert f"lanes logs {plain}" in project.command("show", plain).stdout
    assert "lanes logs" not in project.command("show", silent).stdout
    assert "No log is kept" in project.command("logs", "silent", "silent").stderr
    assert project.command("logs", 999).returncode == 2


def test_tiny_jobs_that_follow_each_other_get_only_their_own_lines(project):
    project.write("""
        import io
        sys.stdout = io.TextIOWrapper(sys.__stdout__.detach())

        @app.task(lane="light", key="{n}")
        def tiny(ctx: lanes.Context, n: int):
            if n % 7 == 0:
                os.write(1, b"%d" % n)
            elif n % 11 == 0:
                ctx.log.info("%d", n)
            elif n % 13 == 0:
                print(n)

        @app.task(lane="external", key="{n}")
        async def shared(n: int):
            print(n, end="")
            await asyncio.sleep(0)
            print("!")
    """)
    project.enqueue_range("tiny", 6000)
    project.enqueue_range("shared", 200, start=6000)
    log = project.drain().log
    assert kept(project) == {str(n): [str(n)] for n in range(6000) if not (n % 7 and n % 11 and n % 13)} | {
        str(n): [f"{n}!"] for n in range(6000, 6200)
    }
    assert "PRINT   [tiny '5999' attempt 1] 5999\n" in log


def test_the_last_lines_before_a_segfault_a_kill_or_a_timeout_survive(project):
    project.write("""
        @app.task(lane="light", key="{how}", attempts=1, timeout=1)
        def dies(how: str):
            print("last words", end="")
            if how == "segfault":
                ctypes.string_at(0)
            elif how == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            time.sleep(60)
    """)
    for how in ("segfault", "kill", "timeout"):
        project.enqueue("dies", how, {"how": how})
    project.drain(status=1)
    logs = kept(project)
    assert logs["kill"] == logs["timeout"] == ["last words"]
    assert "last wordsFatal Python error: Segmentation fault" in logs["segfault"][0]
    assert any("in dies" in line for line in logs["segfault"])


def test_a_flood_keeps_its_beginning_and_end_and_holds_no_other_job_up(project):
    tasks = """
        FLOOD = '''echo first; seq 100000
            until [ -e gate-go ]; do head -c 5000000 /dev/zero | tr '\\\\0' x; done
            echo; echo last'''

        @app.task(lane="light", key="plain")
        def plain():
            os.system(FLOOD)

        @app.task(lane="external", key="async")
        async def in_loop():
            await (await asyncio.create_subprocess_shell(FLOOD)).wait()

        @app.task(lane="external", key="k")
        async def other(): ...
    """
    project.write(tasks, log={"keep": "40kB"})
    node = project.start()
    before = psutil.Process(node.pid).memory_info().rss
    jobs = [project.enqueue("plain", "plain"), project.enqueue("in_loop", "async")]
    project.wait_for(
        lambda: project.value("select count(distinct job_id) from lanes.logs where start > 4e7") == 2
    )
    project.wait_for_state(project.enqueue("other"), "done")
    assert psutil.Process(node.pid).memory_info().rss - before < 40e6
    project.open("go")
    for job in jobs:
        project.wait_for_state(job, "done")
        assert (
            30_000
            < project.value("select sum(length(text)) from lanes.logs where job_id = %s", [job])
            <= 40_000
        )
        printed = project.command("logs", job).stdout
        assert re.fullmatch(
            r"Attempt 1\n.* first\n(.* \d+\n)+\.\.\. \S+ MB left out \.\.\.\n(.* x*\n)+.* last\n", printed
        )
    assert len(node.log) < 30e6 and "this log leaves out" in node.log


def test_a_log_that_cannot_be_saved_keeps_a_short_end_once_the_node_holds_too_much():
    backlog = Backlog(10**7)
    for number in range(10):
        backlog.add(job := Context(job_id=number), 0, None, None, "x" * 9 * 10**6 + "last\n")
    rows = job._log.changes().rows
    assert backlog.weight < 75e6 and len(rows) < 6 and rows[-1].text.endswith("last\n")
    for log in list(backlog.logs.values()):
        log.mark_saved(log.changes())
    assert (backlog.weight, backlog.logs) == (0, {})


@pytest.mark.parametrize("secret", [SECRET, "token=" + "s3" * 300])
def test_a_secret_is_hidden_wherever_a_line_with_no_end_is_broken(monkeypatch, secret):
    monkeypatch.setattr(redaction, "_secrets", [SECRET])
    for shift in range(len(SECRET) + 2):
        monkeypatch.setattr(node_log, "backlog", backlog := Backlog(10**7))
        printed, text = (
            PrintedText(Context()),
            ("é" * shift + f" {secret}" * (200_000 // len(secret))).encode(),
        )
        for start in range(0, len(text), 999):
            printed.write(text[start : start + 999])
        printed.end()
        (log,) = backlog.logs.values()
        *lines, last = "".join(row.text for row in log.changes().rows).splitlines()
        assert lines and "".join([*lines, last]) == redaction.redact(text.decode())


def test_follow_goes_through_retries_generations_and_an_outage(tmp_path, database_url, proxy, forker):
    project = Project(tmp_path, database_url, forker.start)
    tasks = """
        @app.task(lane="light", key="k", attempts=2, backoff=0.01)
        def work(ctx: lanes.Context, version: int):
            print("began", version)
            hold("first")
            print("went on")
            note("went on")
            assert (version, ctx.attempt) == (2, 2)
    """
    project.write(tasks, database={"url": proxy.url})
    try:
        job = project.enqueue("work", args={"version": 1})
        node, follower = project.start(), project.spawn("logs", str(job), "--follow", "--json")
        follower.wait_for_log("began 1")
        project.enqueue("work", args={"version": 2}, replace=True)
        proxy.cut()
        follower.wait_for_log("Waiting for the database")
        proxy.partition()
        project.open("first")
        node.wait_for_log("went on")
        proxy.heal()
        proxy.cut()
        assert follower.wait() == 0
        lines = [json.loads(line) for line in follower.log.splitlines() if line.startswith("{")]
        assert [(line["generation"], line["attempt"], line["message"]) for line in lines] == [
            (generation, attempt, message)
            for generation, attempt in ((1, 1), (2, 1), (2, 2))
            for message in (f"began {generation}", "went on")
        ]
        assert project.command("logs", job, "--attempt", 2).stdout.startswith("Attempt 2 of generation 2\n")
    finally:
        project.close()


def test_a_refused_attempt_keeps_its_log_until_the_job_is_pruned_or_forgotten(project):
    tasks = """
        @app.task(lane="external", key="{name}")
        async def work(name: str):
            print("began")
            try:
                await hold_async("never")
            finally:
                note(f"stopping {name}")
                await asyncio.shield(hold_async(name))
                print("cleaned up")
    """
    project.write(tasks, {"external": ASYNC})
    node = project.start()
    jobs = {name: project.enqueue("work", name, {"name": name}) for name in ("kept", "forgotten")}
    project.wait_for(lambda: len(kept(project)) == 2)
    with subprocess.Popen(
        [*LANES, "logs", "-f", str(jobs["kept"])], cwd=project.folder, stdout=subprocess.PIPE
    ) as cut:
        cut.stdout.close()
        assert cut.wait(30) == 1
    project.query("select lanes.cancel(%s)", [list(jobs.values())])
    project.query("select lanes.forget(%s)", [[jobs["forgotten"]]])
    for name in jobs:
        project.wait_for_note(f"stopping {name}")
        project.open(name)
    project.wait_for(lambda: node.log.count("cleaned up") == 2)
    node.signal(signal.SIGTERM)
    node.wait()
    assert project.query("select job_id, text from lanes.logs order by start") == [
        (jobs["kept"], "began\n"),
        (jobs["kept"], "cleaned up\n"),
    ]
    project.query("select lanes.prune(%s)", [[jobs["kept"]]])
    assert not project.query("table lanes.logs")
    assert "pruned" in project.command("logs", jobs["kept"]).stderr


@pytest.mark.parametrize("keep", [0, "20kB"])
def test_jobs_commit_when_logs_are_off_or_the_database_refuses_them(project, keep):
    tasks = """
        @app.task(lane="light", key="{n}")
        def work(n: int):
            print("hello")
    """
    project.write(tasks, {"light": PROCESS}, log={"keep": keep})
    project.query("alter table lanes.logs add check (false)")
    project.enqueue_range("work", 3)
    log = project.drain().log
    assert (log.count("hello"), log.count("logs are not being kept")) == (3, bool(keep))
