"""The node's log beside the app's own logging set-up, and the routes by which a secret might get out."""

import json
from collections import Counter

import pytest

SECRET = "opensesame"
LEDGER = {"ledger": {"url": "http://127.0.0.1:1", "headers": {"X-Key": {"env": "LEDGER_KEY"}}}}
SET_UPS = """
    import configparser, logging, logging.config, logging.handlers, queue

    FILE = {"class": "logging.FileHandler", "filename": "app.log"}
    BOTH = {"handlers": {"console": {"class": "logging.StreamHandler"}, "file": FILE}}

    def dict_config():
        logging.config.dictConfig({"version": 1, **BOTH, "root": {"handlers": ["console", "file"], "level": "INFO"}})

    def file_config():
        ini = configparser.ConfigParser()
        ini.read_dict({
            "loggers": {"keys": "root"}, "handlers": {"keys": "file"}, "formatters": {"keys": ""},
            "logger_root": {"level": "WARNING", "handlers": "file"},
            "handler_file": {"class": "FileHandler", "args": "('app.log',)"},
        })
        logging.config.fileConfig(ini)

    def basic_config():
        logging.basicConfig(force=True, handlers=[logging.StreamHandler(sys.stdout), logging.FileHandler("app.log")])

    def through_queue():
        listener = logging.handlers.QueueListener(queue.Queue(), logging.StreamHandler())
        listener.start()
        handlers = [logging.handlers.QueueHandler(listener.queue), logging.FileHandler("app.log")]
        logging.basicConfig(force=True, handlers=handlers)

    def stderr_to_log():
        class Redirected:
            write, flush = logging.getLogger("printed").error, int
        sys.stderr = Redirected()
        logging.basicConfig(filename="app.log")

    def django_setting():
        import django.conf
        loggers = {"lanes": {"handlers": ["console", "file"], "propagate": False}}
        django.conf.settings.configure(LOGGING={"version": 1, **BOTH, "loggers": loggers})
        django.setup()
"""
TALKERS = """
    def talk(ctx):
        in_job()
        ctx.log.info("halfway")
        ctx.log.warning("sending %s", os.environ["LEDGER_KEY"])
        raise ValueError("no stock")

    @app.task(lane="light", key="k", attempts=1)
    def in_worker(ctx: lanes.Context):
        talk(ctx)

    @app.task(lane="external", key="k", attempts=1)
    async def in_loop(ctx: lanes.Context):
        talk(ctx)
"""


@pytest.mark.parametrize(
    "when",
    [
        "dict_config(); in_job = int",
        "django_setting(); in_job = int",
        "through_queue(); in_job = int",
        "stderr_to_log(); in_job = int",
        "app.on_worker_start(basic_config); in_job = basic_config",
        "in_job = file_config",
    ],
)
def test_each_line_comes_once_in_the_nodes_log_and_once_in_the_apps_file(project, when):
    project.write(f"{SET_UPS}\n    {when}\n{TALKERS}", log={"format": "json"}, partners=LEDGER)
    for task in ("in_worker", "in_loop"):
        project.enqueue(task)
    *lines, _, _ = project.drain(status=1, LEDGER_KEY=SECRET).log.splitlines()
    records = [json.loads(line) for line in lines]
    assert Counter((record["task"], record["message"][-8:]) for record in records if "task" in record) == {
        (task, text): 1 for task in ("in_worker", "in_loop") for text in ("halfway", "ding ***", "no stock")
    }
    assert "has stopped" in records[-1]["message"]
    own = (project.folder / "app.log").read_text()
    assert (own.count("halfway"), own.count("sending ***")) == (2, 2)


def test_a_logger_that_keeps_to_its_file_stays_off_the_console_and_has_its_own_level(project):
    project.write("""
        import logging
        logging.basicConfig(filename="app.log", level="DEBUG")
        audit = logging.getLogger("audit")
        audit.propagate = False
        audit.addHandler(logging.FileHandler("audit.log"))

        @app.task(lane="light", key="k")
        def work():
            audit.error("for the auditors")
            logging.debug("a detail")
    """)
    project.enqueue("work")
    log = project.drain().log
    assert "auditors" not in log and "a detail" not in log
    assert (project.folder / "audit.log").read_text() == "for the auditors\n"
    assert "a detail" in (project.folder / "app.log").read_text()


def test_no_route_out_of_a_worker_or_the_supervisor_shows_a_secret(project):
    tasks = """
        import gc, logging.config, threading, traceback, warnings
        logging.config.dictConfig({"version": 1})

        def say(route):
            return f"by {route} {os.environ['LEDGER_KEY']}."

        def fail(route):
            raise ValueError(say(route))

        class Unformatted(logging.Handler):
            def emit(self, record):
                note(f"{record.getMessage()} {record.exc_text}")

        class Dying:
            def __del__(self):
                fail("finalizer")

        def leak():
            (thread := threading.Thread(target=fail, args=["thread"])).start()
            thread.join()
            Dying()
            warnings.warn(say("warning"))
            print(say("print"), flush=True)
            sys.excepthook(ValueError, ValueError(say("excepthook")), None)
            own = logging.getLogger("own")
            own.handlers = [Unformatted(), file := logging.FileHandler("app.log")]
            file.setFormatter(logging.Formatter("%(detail)s"))
            try:
                fail("traceback")
            except ValueError:
                own.exception("%s", say("message"), extra={"detail": say("extra")})

        async def forget_a_task():
            async def failing():
                fail("task")
            asyncio.create_task(failing())
            await asyncio.sleep(0.01)
            gc.collect()

        @app.task(lane="light", key="k")
        def in_worker():
            leak()
            asyncio.run(forget_a_task())

        @app.task(lane="external", key="k")
        async def in_loop():
            leak()
            await forget_a_task()
    """
    project.write(tasks, partners=LEDGER)
    for task in ("in_worker", "in_loop"):
        project.enqueue(task)
    log = project.drain(LEDGER_KEY=SECRET).log
    own = "".join(project.notes()) + (project.folder / "app.log").read_text()
    assert SECRET not in log + own
    for route in ("thread", "finalizer", "warning", "print", "excepthook", "traceback", "message", "task"):
        assert log.count(f"by {route} ***.") >= 2, route
    assert [own.count(f"by {route} ***.") for route in ("message", "extra")] == [2, 2]


def test_a_secret_is_hidden_while_the_app_is_imported(project):
    tasks = """
        import logging
        logging.basicConfig(filename="app.log")
        logging.warning("using %s", os.environ["LEDGER_KEY"])
        int(os.environ["LEDGER_KEY"])
    """
    project.write(tasks, {"light": {"kind": "process"}}, partners=LEDGER)
    log = project.drain(status=2, LEDGER_KEY=SECRET).log
    assert SECRET not in log and "using ***" in log and "base 10: '***'" in log
    assert "using ***" in (project.folder / "app.log").read_text()
