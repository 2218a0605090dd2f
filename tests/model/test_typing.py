import re
import subprocess
import sys
from pathlib import Path

SAMPLE = """\
import lanes

app = lanes.App()

@app.task(lane="heavy", key="{doc}")
def plain(doc: int, pages: int = 1) -> str: return ""

@app.task(lane="external", key="{doc}")
async def with_context(ctx: lanes.Context, doc: int) -> None: ...

text: str = plain(1)
job: lanes.Job = plain.job(1, pages=2).options(priority=1)
with_context.job(doc=1)
number: int = plain(1)  # wrong
plain.job("1")  # wrong
plain.job(1, page=2)  # wrong
with_context.job()  # wrong
with_context.job(doc="1")  # wrong
job.options(priority="high")  # wrong
app.task(lane="light", key=None, attempts="3")  # wrong
"""


def test_a_type_checker_sees_the_tasks_signature(tmp_path):
    (tmp_path / "sample.py").write_text(SAMPLE)
    # The drivers' types play no part here, and are slow to read.
    (tmp_path / "mypy.ini").write_text(
        f"[mypy]\nmypy_path = {Path(__file__).parents[2]}\nfollow_imports = silent\n"
        "[mypy-lanes.client.*,lanes.db.*,asyncpg.*,msgspec.*]\nfollow_imports = skip\nfollow_imports_for_stubs = True\n"
    )
    said = subprocess.run(
        [sys.executable, "-m", "mypy", "sample.py"], cwd=tmp_path, capture_output=True, text=True
    ).stdout
    wrong = {number for number, line in enumerate(SAMPLE.splitlines(), 1) if line.endswith("# wrong")}
    assert set(map(int, re.findall(r"^sample\.py:(\d+): error", said, re.MULTILINE))) == wrong, said
