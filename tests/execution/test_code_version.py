"""The code on disk changes under a running node."""

import json
import os
import shutil
import sys
from contextlib import closing

from tests.support.project import ASYNC, PROCESS, Project

LANES = {"heavy": PROCESS | {"recycle_after": 1}, "external": ASYNC}
TASKS = """
    VERSION = "old"

    def versions():
        from shop.prices import VERSION as imported_late
        return [VERSION, imported_late]

    @app.task(lane="heavy", key="{n}")
    def in_worker(n: int):
        return versions()

    @app.task(lane="external", key="{n}")
    async def in_loop(n: int):
        return versions()
"""


def write_prices(project, version):
    (project.folder / "shop").mkdir(exist_ok=True)
    (project.folder / "shop/prices.py").write_text(f"VERSION = {version!r}")


def run_pairs(project, start):
    for task in ("in_worker", "in_loop"):
        project.enqueue_range(task, 2, start)
    project.wait_for(lambda: project.states().keys() == {"done"})
    return project.query(
        "select distinct result, app_version from lanes.jobs join lanes.attempts on job_id = id where key = any(%s)",
        [[str(start), str(start + 1)]],
    )


def test_a_node_runs_the_code_that_it_started_with_and_each_attempt_says_which(project):
    project.write(TASKS, LANES, node={"lease": "3s"})
    write_prices(project, "old")
    node = project.start()
    project.write(TASKS.replace('"old"', '"newer"').replace("n: int", "n: int, region: str = ''"), LANES)
    shutil.rmtree(project.folder / "shop")
    ((result, old),) = run_pairs(project, 0)
    assert result == ["old", "old"]
    write_prices(project, "newer")
    assert run_pairs(project, 2) == [(["old", "old"], old)]
    node.wait_for_log(f"has changed on disk. This node runs version {old} of the app until it is restarted.")
    assert old in project.command("nodes").stdout
    node.stop()

    project.start()
    ((result, new),) = run_pairs(project, 4)
    assert result == ["newer", "newer"] and new != old
    assert json.loads(project.command("show", 1, "--json").stdout)["attempts"][0]["app_version"] == old


def test_spawned_children_and_searches_for_plugins_see_the_pinned_code(project):
    tasks = """
        import importlib.util, multiprocessing, pkgutil

        def look():
            import shop.prices
            listed = [module.name for module in pkgutil.iter_modules(shop.__path__)]
            return [shop.prices.VERSION, listed, bool(importlib.util.find_spec("shop.added"))]

        @app.task(lane="heavy", key="k")
        def in_worker():
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                return [look(), pool.apply(look)]

        @app.task(lane="external", key="k")
        async def in_loop():
            return await asyncio.to_thread(in_worker.function)
    """
    project.write(tasks, LANES)
    write_prices(project, "old")
    for name in ("__init__", "removed"):
        (project.folder / f"shop/{name}.py").touch()
    project.start()
    write_prices(project, "newer")
    (project.folder / "shop/removed.py").rename(project.folder / "shop/added.py")
    for job in (project.enqueue("in_worker"), project.enqueue("in_loop")):
        project.wait_for_state(job, "done")
        assert project.job(job).result == [["old", ["prices", "removed"], False]] * 2


def test_a_folder_that_the_app_adds_to_the_import_path_is_pinned(project, tmp_path_factory):
    rates = tmp_path_factory.mktemp("lib") / "rates.py"
    tasks = f"""
        sys.path.append(os.path.dirname(__file__) + "/{os.path.relpath(rates.parent, project.folder)}")

        @app.task(lane="heavy", key="k")
        def rate():
            import rates
            return rates.VERSION
    """
    project.write(tasks, LANES)
    rates.write_text("VERSION = 1")
    project.start()
    rates.write_text("VERSION = 22")
    project.wait_for_state(job := project.enqueue("rate"), "done")
    assert project.job(job).result == 1


def test_a_node_restarts_itself_for_an_upgraded_library_once_the_app_loads_again(tmp_path, database_url):
    (folder := tmp_path / "project").mkdir()
    library = tmp_path / ".local/lib" / "python{}.{}".format(*sys.version_info) / "site-packages"
    (library / "rates-1.dist-info").mkdir(parents=True)
    (library / "rates.py").write_text("VERSION = 1")
    with closing(Project(folder, database_url)) as project:
        tasks = """
            import rates

            @app.task(lane="heavy", key="{n}")
            def rate(n: int):
                return rates.VERSION
        """
        project.write(tasks, LANES, node={"lease": "3s"})
        node = project.start(PYTHONPATH=str(library), PYTHONUSERBASE=str(tmp_path / ".local"))
        (library / "rates-1.dist-info").rmdir()
        (library / "rates.py").unlink()
        project.enqueue_range("rate", 2)
        node.wait_for_log("the library rates-1 has changed")
        (library / "rates.py").write_text("VERSION = 22")
        (library / "rates-22.dist-info").mkdir()
        project.wait_for(lambda: project.states() == {"done": 2})
        assert project.query("select result, attempt from lanes.jobs order by id") == [(1, 1), (22, 1)]
        assert node.log.count("restarts itself") == 1
        assert node.stop() == 0
