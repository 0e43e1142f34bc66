"""Installed outside the checkout. These fetch the dependencies, so they need a package index."""

import subprocess
import sys
from pathlib import Path

import pytest

from mailfilter.state import shipped
from tests.support.mail import HAM
from tests.support.wire import send

CLONE = Path(__file__).parents[1]


@pytest.mark.slow
def test_demo_and_serve_work_from_a_wheel_and_from_a_git_url(tmp_path, site, recorder):
    def pip(*words):
        subprocess.run([tmp_path / "venv/bin/pip", "-q", *words], check=True, cwd=tmp_path)

    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    pip("wheel", "--no-deps", CLONE)
    program = tmp_path / "venv/bin/mailfilter"
    site.command = lambda *words: [program, "--config", site.config, *words]
    for source in (*tmp_path.glob("*.whl"), f"git+{CLONE.as_uri()}"):
        pip("install", "--no-compile", "-c", CLONE / "constraints.txt", source)
        tour = subprocess.run(
            [program, "demo"], cwd=tmp_path, capture_output=True, text=True, check=True
        )
        assert "flagged" in tour.stdout and "REJECTED" in tour.stdout and "log odds" in tour.stdout
        assert list(tmp_path.glob("venv/lib/*/site-packages/mailfilter/web/templates/base.html"))
        assert "smtpd_proxy_filter" in site.run("init", "--print").stdout
        assert send(site.start(upstream=recorder.port).port, HAM).startswith("250")
        site.stop()
        pip("uninstall", "-y", "mailfilter")


def test_the_starter_is_small_and_holds_no_pickle():
    files = list(shipped("models/starter").iterdir())
    assert sum(path.stat().st_size for path in files) <= 8_000_000
    assert {path.suffix for path in files} == {".bin", ".json"}


def test_the_unit_is_valid_and_hardened(program, tmp_path):
    unit = tmp_path / "mailfilter.service"
    unit.write_text(
        shipped("systemd/mailfilter.service")
        .read_text()
        .replace("/opt/mailfilter/venv/bin/mailfilter", "/bin/true")
    )
    analyze = program("systemd-analyze")
    verified = subprocess.run([analyze, "verify", unit], capture_output=True, text=True)
    assert (verified.returncode, verified.stdout + verified.stderr) == (0, "")
    subprocess.run(
        [analyze, "security", "--offline=true", "--threshold=20", unit],
        check=True,
        capture_output=True,
    )
