"""Real mail, from an empty start, through the daemon into Postfix."""

import re
from collections import Counter

import joblib
import pytest

from tests.support import HOST, free_port
from tests.support.mail import as_mbox
from tests.support.wire import Client, crlf


@pytest.mark.slow
def test_the_spamassassin_corpus(site, postfix, corpus):
    folder, mta = corpus("spamassassin"), postfix(local_header_rewrite_clients="")
    site.start(upstream=mta.port, milter=f"{HOST}:{(milter := free_port())}")
    for label in ("ham", "spam"):
        site.write(
            f"state/drop/{label}.mbox",
            as_mbox(p.read_bytes() for p in (folder / "train" / label).iterdir()),
        )
    assert "2022 new" in site.receipt("ham.mbox") and "966 new" in site.receipt("spam.mbox")
    pipeline = joblib.load(site.status()["model"]["pipeline"])

    paths, outcomes, accepted = sorted(folder.glob("test/*/*")), Counter(), set()
    with Client(site.port) as client:
        for number, path in enumerate(paths):
            reply = client.send(crlf(path.read_bytes()), to=[f"n{number}@example.net"])
            assert reply.startswith(("250", "550 5.7.1"))
            outcomes[path.parent.name, "reject"] += reply.startswith("550")
            accepted |= {number} if reply.startswith("250") else set()

    copies = mta.delivered(len(accepted))
    numbers = [int(re.search(rb"X-Original-To: n(\d+)", copy)[1]) for copy in copies]
    assert sorted(numbers) == sorted(accepted)
    sent = pipeline.predict_proba([paths[number].read_bytes() for number in numbers])[:, 1]
    for number, copy, original, stored in zip(
        numbers, copies, sent, pipeline.predict_proba(copies)[:, 1], strict=True
    ):
        (stated,) = re.findall(rb"(?m)^X-Spam-Probability: (.*)", copy)
        assert stated.decode() == f"{original:.4f}" == f"{stored:.4f}", paths[number]
        outcomes[paths[number].parent.name, "flag"] += b"\nX-Spam-Flag: YES\n" in copy
    spam = [path for path in paths if path.parent.name == "spam"]
    scored = [score["probability"] for score in site.scores(folder / "test/spam")]
    assert pipeline.predict_proba([path.read_bytes() for path in spam])[:, 1] == pytest.approx(
        scored, abs=1e-6
    )

    print(dict(outcomes))
    assert outcomes["ham", "reject"] <= 1
    assert outcomes["spam", "reject"] >= 0.3 * len(spam)
    assert outcomes["spam", "reject"] + outcomes["spam", "flag"] >= 0.9 * len(spam)

    # The milter comes to the same, for each message.
    by_proxy = {e["recipients"][0]: e for e in site.journal("--limit", 9999, at_least=len(paths))}
    other = postfix(
        smtpd_hard_error_limit=9999,
        smtpd_milters=f"inet:{HOST}:{milter}",
        local_header_rewrite_clients="",
    )
    with Client(other.port) as client:
        for number, path in enumerate(paths):
            reply = client.send(crlf(path.read_bytes()), to=[f"n{number}@example.net"])
            assert reply.startswith("250" if number in accepted else "550 5.7.1"), path
    for entry in site.journal("--limit", 9999, at_least=2 * len(paths))[: len(paths)]:
        assert entry["probability"] == by_proxy[entry["recipients"][0]]["probability"]
    for copy in other.delivered(len(accepted)):
        entry = by_proxy[re.search(rb"X-Original-To: (.*)", copy)[1].decode()]
        stated = re.findall(rb"(?m)^X-Spam-Probability: (.*)", copy)
        assert stated == [b"%.4f" % entry["probability"]]
