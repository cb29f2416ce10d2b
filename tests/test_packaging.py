import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from custom_steps.studies.cli import main
from custom_steps.studies.modelfiles.catalogue import bundled

ROOT = Path(__file__).parent.parent


def test_the_wheel_is_one_package_that_finds_its_models(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    site = tmp_path / "site"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    assert [path.name for path in site.iterdir() if path.suffix != ".dist-info"] == ["custom_steps"]
    beside = ["models/toy_normal.md", "models/toy_normal.study.py", "models/_rats_data.py"]
    for file in ("data/rats.csv", "studies/reporting/page.html", *beside):
        assert (site / "custom_steps" / file).is_file()

    code = "from custom_steps.studies.modelfiles.catalogue import find; print(find('ising'))"
    environment = os.environ | {"PYTHONPATH": str(site)}
    found = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment)
    assert Path(found.decode().strip()) == site / "custom_steps/models/ising.py"


def test_the_pins_name_versions_and_no_places():
    pins = (ROOT / "constraints.txt").read_text().splitlines()[1:]
    assert pins and all("==" in pin and "/" not in pin for pin in pins)


@pytest.mark.slow
@pytest.mark.parametrize("name", bundled())
def test_every_bundled_model_gives_a_whole_report(name, tmp_path):
    assert main(["run", name, "--out", str(tmp_path)]) == 0
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "(question" in html and "Left out" not in html
