"""Exim conflicts with Postfix, so .ci/run unpacks it and names the binary in $MAILFILTER_EXIM."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from mailfilter.state import shipped
from tests.support import HOST, OUTSIDER, free_port, is_listening, wait_for
from tests.support.mail import HAM, SPAM
from tests.support.wire import send

SETTINGS = """
primary_hostname = mx.example.net
exim_path = {exim}
exim_user = nobody
exim_group = nogroup
spool_directory = {folder}/spool
log_file_path = {folder}/%s.log
pid_file_path = {folder}/pid
keep_environment =
tls_advertise_hosts =
acl_smtp_rcpt = recipients
begin acl
recipients:
  accept hosts = 127.0.0.1
  deny local_parts = ^.*[%@!]
  accept domains = example.net
  deny message = relay not permitted
begin routers
everything:
  driver = accept
  transport = maildir
begin transports
maildir:
  driver = appendfile
  maildir_format
  directory = {folder}/box
  user = nobody
"""


def test_on_port_25_in_front_of_exim(root, trained, stack):
    exim = os.environ.get("MAILFILTER_EXIM") or pytest.skip("needs $MAILFILTER_EXIM")
    folder, port = Path(stack.enter_context(tempfile.TemporaryDirectory())), free_port()
    folder.chmod(0o777)
    snippet = shipped("config/exim/port-25.conf").read_text().replace("10026", str(port))
    settings = snippet + SETTINGS.format(folder=folder, exim=exim)
    (folder / "exim.conf").write_text(settings)
    daemon = stack.enter_context(
        subprocess.Popen([exim, "-C", folder / "exim.conf", "-bdf", "-odq"])
    )
    stack.callback(daemon.terminate)
    wait_for(lambda: is_listening(port))
    trained.start(upstream=port, proxy_protocol=True, trusted_peers=[HOST])

    assert send(trained.port, HAM, OUTSIDER).startswith("250")
    assert send(trained.port, SPAM, OUTSIDER).startswith("550 5.7.1")
    assert "relay not permitted" in send(trained.port, HAM, OUTSIDER, to=["v@elsewhere.example"])
    subprocess.run([exim, "-C", folder / "exim.conf", "-q"], check=True)
    (copy,) = (path.read_bytes() for path in folder.glob("box/new/*"))
    assert f"from [{OUTSIDER}] (helo=client.example)".encode() in copy
    assert f"X-Spam-Probability: {trained.score(copy)['probability']:.4f}".encode() in copy
    assert trained.score(copy)["log_odds"] == trained.score(HAM)["log_odds"]
    assert "refuses to relay" in trained.run("doctor").stdout

    (folder / "exim.conf").write_text("smtp_accept_max_per_host = 5\n" + settings)
    wrapper = trained.write("bin/exim4", f'#!/bin/sh\n{exim} -C {folder}/exim.conf "$@"'.encode())
    wrapper.chmod(0o755)
    trained.environment["PATH"] = f"{wrapper.parent}:{os.environ['PATH']}"
    assert "takes all clients for one" in trained.run("doctor", status=1).stdout


@pytest.mark.parametrize("interfaces", ["", "127.0.0.1 ; ::1"])
def test_the_lines_fit_the_configuration_that_debian_ships(root, site, tmp_path, interfaces):
    exim = Path(os.environ.get("MAILFILTER_EXIM") or pytest.skip("needs $MAILFILTER_EXIM"))
    folder = shutil.copytree(exim.parents[2] / "etc/exim4", tmp_path / "exim4")
    (folder / "update-exim4.conf.conf").write_text(
        "dc_eximconfig_configtype=internet\ndc_use_split_config=true\n"
        f"dc_local_interfaces='{interfaces}'\ndc_other_hostnames=example.net\n"
    )
    lines = site.run("init", "--print", "--mta", "exim", "--placement", "port-25").stdout
    (folder / "conf.d/main/00_mailfilter").write_text(lines)
    generate = [exim.with_name("update-exim4.conf"), "-d", folder, "-o", folder / "made"]
    subprocess.run(generate, check=True)
    shown = subprocess.check_output([exim, "-C", folder / "made", "-bP", "local_interfaces"])
    assert shown.decode().split()[2:] == [site.settings["upstream"].replace(":", ".")]
