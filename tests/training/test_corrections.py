"""What was taught singly holds; what the rest contradict is set aside; a bad model holds back."""

import json
import re
import urllib.request

import joblib
import pytest

from mailfilter.model.held_out import HeldOut
from mailfilter.training.building import unsafe_actions
from tests.support import HOST, free_port
from tests.support.mail import HAM, SPAM, TEST_STRING, as_mbox, made_up, mailbox, message
from tests.support.wire import send

PDF = (
    b"From: pay@billing.example\nSubject: %b\nMIME-Version: 1.0\n"
    b"Content-Type: application/pdf\nContent-Transfer-Encoding: base64\n\nJVBERi0xLjQ=\n"
)


def near_copy(raw):
    return re.sub(rb"(?m)^(Subject:.*)", rb"\1 2", raw)


def outcomes(site, *messages):
    scores = site.scores(site.write("trial", as_mbox(messages)))
    return [(score["action"], score["reason"]) for score in scores]


def test_a_near_copy_from_the_same_sender_is_judged_as_taught(trained):
    short = message("ann@club.example", "hi", "ok")
    junked = [made_up("ham", 500), short, PDF % b""]
    rescued = made_up("spam", 500)
    trained.run(
        "learn",
        *("--spam", trained.write("junked", as_mbox(junked))),
        *("--ham", trained.write("rescued", rescued)),
    )
    again = [*junked, *map(near_copy, junked), PDF % b"Invoice"]
    assert outcomes(trained, *again) == [("flag", "correction")] * 7
    assert outcomes(trained, rescued, near_copy(rescued)) == [("accept", "correction")] * 2
    forged = re.sub(rb"From: .*", b"From: somebody@else.example", rescued, count=1)
    unlike = message("ann@club.example", "Tuesday", HAM.partition(b"\n\n")[2].decode())
    assert [reason for _, reason in outcomes(trained, forged, unlike)] == ["model"] * 2

    pipeline = joblib.load(trained.status()["model"]["pipeline"])
    assert list(pipeline.predict([*again, rescued])) == [1] * 7 + [0]
    assert "taught singly as spam" in trained.run("explain", "-", input=short).stdout


@pytest.mark.parametrize("label", ["ham", "spam"])
def test_a_long_signature_does_not_make_near_copies(trained, label):
    signature = " ".join(f"confidential{number} clause" for number in range(60))
    taught, other = (
        message("ann@club.example", subject, f"{text}\n-- \n{signature}")
        for subject, text in (("Urgent", "Buy gift cards"), ("Lunch", "At one, then?"))
    )
    trained.run("learn", f"--{label}", trained.write("one", taught))
    reasons = [reason for _, reason in outcomes(trained, near_copy(taught), other)]
    assert reasons[1] != "correction" and (reasons[0] == "correction" or label == "spam")


def test_a_correction_outlasts_its_folder_being_learned_again_but_not_the_other_label(trained):
    raw = made_up("ham", 500)
    trained.run("learn", "--spam", trained.write("one", raw))
    trained.run(
        "learn", "--spam", trained.write("junk", as_mbox([raw]) + mailbox("spam", range(9)))
    )
    assert outcomes(trained, raw) == [("flag", "correction")]
    trained.run("learn", "--ham", trained.write("inbox", as_mbox([raw]) + mailbox("ham", range(9))))
    assert outcomes(trained, raw) == [("accept", "model")]
    trained.run("undo")
    assert outcomes(trained, raw) == [("flag", "correction")]


def test_of_two_near_copies_with_different_labels_each_keeps_its_own(trained):
    first, second = made_up("ham", 500), near_copy(made_up("ham", 500))
    trained.run("learn", "--spam", trained.write("a", first), "--ham", trained.write("b", second))
    actions = [action for action, _ in outcomes(trained, first, second, near_copy(second))]
    assert actions == ["flag", "accept", "accept"]


def test_corrections_of_rejected_mail_do_not_make_the_model_a_bad_one(trained):
    for start in (500, 505):
        trained.run(
            "learn", "--ham", trained.write("rescued", mailbox("spam", range(start, start + 5)))
        )
    model = trained.status()["model"]
    assert (model["held_back"], model["contradicted"]) == (None, 0)


def test_a_dropped_message_is_a_correction(trained):
    trained.start()
    (trained.state / "drop/spam/one.eml").write_bytes(raw := made_up("ham", 500))
    trained.receipt("one.eml")
    assert outcomes(trained, near_copy(raw)) == [("flag", "correction")]


def test_contradicted_examples_are_counted_and_can_be_reviewed(trained):
    wrong = trained.write("wrong", mailbox("spam", range(500, 512)))
    said = trained.run("learn", "--ham", wrong).stdout
    count = int(re.search(r"The rest contradict (\d+) of the examples", said)[1])
    assert 11 <= count <= 12 and "evaluate --suspects" in said
    assert trained.status()["model"]["contradicted"] == count
    assert trained.score(SPAM)["action"] != "accept"
    trained.run("evaluate", "--suspects", folder := trained.folder / "suspects")
    suspects = sorted(folder.glob("*-labelled-ham.eml"))
    assert len(suspects) >= count
    trained.run("learn", "--ham", suspects[0])  # it was right after all
    assert trained.score(suspects[0].read_bytes())["verdict"] == "ham"


def test_spam_that_is_only_a_pdf_is_flagged_once_some_is_taught(site, cases):
    base, pdf = cases / "base", cases / "21-pdf-only-spam"
    site.run("learn", base / "ham.mbox", base / "spam.mbox")
    assert {score["action"] for score in site.scores(pdf / "new-spam.mbox")} == {"accept"}
    site.run("learn", "--ham", pdf / "taught-ham.mbox", "--spam", pdf / "taught-spam.mbox")
    assert {score["action"] for score in site.scores(pdf / "new-spam.mbox")} == {"flag"}
    assert {score["action"] for score in site.scores(pdf / "new-ham.mbox")} == {"accept"}


@pytest.mark.parametrize(
    ("ham", "flagged", "rejected", "unsafe"),
    [(50, 3, 0, []), (50, 4, 0, ["flag"]), (5000, 110, 14, []), (5000, 110, 17, ["reject"])],
)
def test_an_action_is_held_back_only_beyond_chance(ham, flagged, rejected, unsafe):
    odds = [8] * rejected + [3] * (flagged - rejected) + [-8] * (ham - flagged)
    examples = [HeldOut(each, False, "reject", contradicted=False) for each in odds]
    examples += [HeldOut(8, False, "reject", contradicted=True)] * 20
    assert list(unsafe_actions(examples)) == unsafe


def test_a_model_that_would_flag_much_ham_does_not_act_and_says_why(site, recorder):
    """Some ham reads like the spam, and there is too little spam to contradict it."""
    copies = [SPAM + b"Number %d\n" % number for number in range(35)]
    ham, spam = copies[9:] + [made_up("ham", number) for number in range(600)], copies[:9]
    inputs = [site.write("ham", as_mbox(ham)), site.write("spam", as_mbox(spam))]
    why = r"only corrections are flagged.* would flag \d+\.\d% of the held-out ham"
    assert re.search(why, site.run("learn", *inputs).stdout)
    assert re.search(why, site.run("doctor", status=1).stdout)
    assert {action for action, _ in outcomes(site, *spam)} == {"accept"}
    assert site.score(TEST_STRING)["action"] == "reject"
    site.start(upstream=recorder.port, metrics=f"{HOST}:{(port := free_port())}")
    assert re.search(why, site.status()["model"]["held_back"])
    assert send(site.port, spam[0]).startswith("250")
    with urllib.request.urlopen(f"http://{HOST}:{port}/metrics") as page:
        assert re.search(r'model_held_back{action="flag"} 0\.\d*[1-9]', page.read().decode())


@pytest.mark.parametrize("top", [0, 5])
def test_explain_speaks_to_people_and_its_shares_add_up(trained, top):
    raw = made_up("spam", 7).replace(b"\n\n", b'\n\n<"> ', 1)
    said = trained.run("explain", "--top", str(top), "-", input=raw).stdout
    assert re.match(r"This message would be \w+ as spam\. It looks like spam, mostly for", said)
    rows = re.findall(r"(?m)^ *([-+]\d+\.\d\d) [ \d]{13}  (.*)", said)
    *clues, (total, _) = rows
    assert sum(float(share) for share, _ in clues) == pytest.approx(float(total), abs=0.07)
    named = [text for _, text in clues if not re.search("small clue|^model|^doubt", text)]
    assert len(named) == top and not re.search('[<>"]', " ".join(named))
    details = json.loads(trained.run("explain", "--json", "-", input=raw).stdout)
    nearest = details["similar"][0]
    assert nearest["label"] == "spam" and nearest["likeness"] > 0.8
    assert (
        nearest["message"] in said
        and re.search("Subject: (.*)", raw.decode())[1] in nearest["message"]
    )


def test_ham_alone_can_be_evaluated(site):
    site.run("learn", site.write("ham.mbox", mailbox("ham", range(40))))
    site.run("evaluate", "--html", site.folder / "report.html", "--suspects", site.folder / "s")
    assert json.loads(site.run("evaluate", "--json").stdout)["confusion"] == [[40, 0], [0, 0]]


def test_many_refused_files_get_one_refusal(trained):
    paths = [trained.write(f"inbox/{n}.eml", made_up("ham", n)) for n in range(300, 380)]
    said = trained.run("learn", "--spam", *paths, status=1).stderr
    assert said.count("--force") == 1 and "80 inputs" in said


def test_explain_does_without_a_damaged_database(trained):
    (trained.state / "examples.db").write_bytes(b"not a database" * 100)
    details = json.loads(trained.run("explain", "--json", "-", input=SPAM).stdout)
    assert details["clues"] and details["similar"] == []
