import contextlib
import lzma
import os
import shutil
import tarfile
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.dovecot import Dovecot
from tests.support.mail import mailbox
from tests.support.names import NameServer
from tests.support.postfix import MASTER, Postfix
from tests.support.site import Site
from tests.support.wire import Recorder

CORPORA = Path(os.environ.get("MAILFILTER_CORPORA", Path(__file__).parents[2] / "shared/corpora"))

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=300
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("MAILFILTER_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"skipped, but must run here: {report.longrepr}"
    return report


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def new_site(tmp_path, stack):
    def make(name, **settings):
        site = Site(tmp_path / name, **settings)
        stack.callback(site.stop)
        return site

    return make


@pytest.fixture
def site(new_site):
    return new_site("site")


@pytest.fixture(scope="session")
def trained_state(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("trained"))
    site.run(
        "learn",
        *(site.write(f"{label}.mbox", mailbox(label, range(230))) for label in ("ham", "spam")),
    )
    return site.state


@pytest.fixture
def trained(site, trained_state):
    shutil.copytree(trained_state, site.state)
    return site


@pytest.fixture
def recorder():
    with Recorder() as mta:
        yield mta


@pytest.fixture
def root():
    if os.geteuid():
        pytest.skip("needs root")


@pytest.fixture
def name_server(root):
    with NameServer({}) as server:
        yield server


@pytest.fixture
def program(root):
    def find(name):
        return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or pytest.skip(
            f"needs {name}"
        )

    return find


@pytest.fixture
def postfix(root, stack):
    if not MASTER.exists():
        pytest.skip("needs Debian's postfix")
    return lambda *args, **settings: stack.enter_context(Postfix(*args, **settings))


@pytest.fixture
def dovecot(program, stack):
    program("dovecot")
    return lambda *args: stack.enter_context(Dovecot(*args))


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpora")

    def unpack(name):
        archive = CORPORA / (f"{name}.xz" if name.endswith(".csv") else f"{name}.tar.xz")
        if not archive.exists():
            pytest.skip(f"needs {archive.name} in $MAILFILTER_CORPORA")
        if name.endswith(".csv"):
            (folder / name).write_bytes(lzma.decompress(archive.read_bytes()))
        elif not (folder / name).exists():
            shutil.unpack_archive(
                archive, folder, **{"filter": "data"} if hasattr(tarfile, "data_filter") else {}
            )
        return folder / name

    return unpack


@pytest.fixture(scope="session")
def cases(tmp_path_factory):
    """Made-up mail and mailboxes. NAME.control.eml is NAME.eml without its oddity."""
    folder = tmp_path_factory.mktemp("cases")
    with tarfile.open(Path(__file__).with_name("cases.tar.xz")) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
    return folder / "cases"


@pytest.fixture
def released(site):
    """Made by 0.1.0 on a Python that gave one message, in batches 5 and 6, two identities."""
    with tarfile.open(Path(__file__).parent / "released/state-0.1.0.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "fully_trusted_filter", None)
        archive.extractall(site.folder)
    return site
