"""Each screen and action in headless Chromium, at the width of a desktop and of a phone."""

import os
import re
import subprocess
from datetime import date, timedelta

import pytest
from playwright.sync_api import expect

from tests.support.mail import EAGER, HAM, SPAM, made_up, mailbox
from tests.support.site import COMMAND, ENVIRONMENT
from tests.support.wire import send

SCREENS = ("/", "/mail", "/review", "/teaching", "/rules", "/accuracy")
TRICK = "\"'></title><img src=x onerror=alert(1)><script>alert(2)</script>"


@pytest.fixture
def demo(tmp_path):
    environment = ENVIRONMENT | {"TMPDIR": str(tmp_path), "PYTHONUNBUFFERED": "1"}
    command = [*COMMAND, "demo", "--stay"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            yield next(line for line in process.stdout if "/login" in line).strip()
        finally:
            process.terminate()


def upload(reader, name, data, label=""):
    file = {"name": name, "mimeType": "application/octet-stream", "buffer": data}
    reader.page.set_input_files("[type=file]", file)
    reader.page.select_option("[name=label]", label)
    reader.click("Upload and learn")


@pytest.mark.slow
def test_every_action_works_on_the_page_of_the_demo(reader_of, demo):
    reader = reader_of(demo)
    page = reader.page
    assert "All is well" in reader.open("/") and page.locator(".chart a").count() == 14
    yesterday = date.today() - timedelta(1)
    counts = page.locator(".chart a").nth(-2).get_attribute("title").partition(":")[2]
    reader.open(f"/mail?since={yesterday}&until={yesterday}")
    assert page.locator(".row").count() == sum(map(int, re.findall(r"\d+", counts)))
    reader.open("/mail")
    first = page.locator(".row").evaluate_all("rows => rows.map(row => row.id)")
    page.get_by_text("Older").click()
    expect(page.get_by_text("Newest")).to_be_visible()
    assert len(first) == 50 and page.locator(".row").first.get_attribute("id") not in first

    # One message, by mouse.
    reader.open("/review")
    fates = " ".join(page.locator(".fate").all_inner_texts())
    shares = [abs(float(n) - 50) for n in re.findall(r"([\d.]+)%", fates)]
    assert shares == sorted(shares)
    reader.click("Ham", reader.row("Your parcel is waiting"))
    reader.is_told("Learned “Your parcel is waiting” as ham")
    expect(page.locator(".gone")).to_contain_text("Your parcel is waiting")
    reader.undo("Took back the teaching")
    expect(page.locator(".gone")).to_have_count(0)
    reader.row("Reset your password").locator(".what").focus()
    for key in "su":  # before it is learned
        page.keyboard.press(key)
    reader.is_told("Took back the teaching of “Reset your password”")
    reader.row("Reset your password").locator("input").press("Enter")
    expect(page.locator("h1")).to_have_text("Reset your password")
    assert "Taught as" not in page.inner_text(".story")

    # A selection, and the keys.
    reader.open("/mail")
    if not page.locator("[name=action]").is_visible():
        page.locator("#search summary").click()
    page.select_option("[name=action]", "reject")
    reader.click("Search")
    expect(page.locator(".row .badge:not(.reject)")).to_have_count(0)
    page.locator(".pick input").nth(0).check(), page.locator(".pick input").nth(1).check()
    reader.click("Release", page.locator(".toolbar"))
    reader.is_told("Learned 2 messages as ham")
    expect(page.locator(".row", has_text="Released")).to_have_count(2)
    assert "cannot be undone" in reader.questions.pop()
    for key in "jjjxjxs":
        page.keyboard.press(key)
    reader.is_told("Learned 2 messages as spam")
    page.keyboard.press("u")
    reader.is_told("Took back")
    for key, result in (
        ("b", "is blocked"),
        ("a", "is allowed"),
        ("h", "as ham"),
        ("r", "Delivered"),
    ):
        page.keyboard.press(key)
        reader.is_told(result)
    reader.open("/mail?from=library.example")
    page.locator("[data-all]").check()
    reader.click("Release", page.locator(".toolbar"))
    reader.is_told("it was not rejected")

    # Its own screen.
    reader.open("/mail?subject=verify+your+account+now&from=security@secure-login.example")
    text = reader.open(page.locator(".what").first.get_attribute("href"))
    assert "It was flagged for its probability" in text and "Shall we meet on Monday" in text
    assert "203.0.113.9" in text and "Not the site that it names" in text and "alike" in text
    assert "verify" in page.locator(".text mark.spam").all_inner_texts()
    page.select_option("[name=whom]", "domain"), page.select_option("[name=for]", index=1)
    reader.click("Block")
    reader.is_told("mail from @secure-login.example to ")
    reader.undo("Took back that rule")
    page.get_by_text("Headers", exact=True).click()
    reader.click("Learn as spam")
    expect(page.locator(".story")).to_contain_text("Taught as spam")
    expect(page.locator("#headers pre")).to_be_visible()
    expect(page.locator("[name=whom]")).to_have_value("domain")

    # Rules.
    assert "@secure-login.example for" not in reader.open("/rules")
    page.fill("[name=who]", "@pushy-sales.example"), reader.click("Allow")
    reader.is_told("is allowed")
    reader.undo("Took back")
    expect(reader.row("@pushy-sales.example")).to_contain_text("Block")
    reader.click("Remove", reader.row("@pushy-sales.example"))
    reader.is_told("Removed the rule"), reader.undo("Once more")
    page.fill("[name=who]", "nonsense"), page.keyboard.press("Enter"), reader.click("Block")
    reader.is_told("is no address or domain")
    expect(page.locator("[name=who]")).to_have_value("nonsense")

    # Doubtful examples, and accuracy.
    reader.open("/teaching")
    link = page.locator("#doubtful li a").first.get_attribute("href")
    reader.click("It is spam", page.locator("#doubtful"))
    reader.is_told("now taught as spam")
    expect(page.locator(f"li:not(.gone) [href='{link}']")).to_have_count(0)
    assert "Taught as spam" in reader.open(link)
    assert "Confusion matrix" in reader.open("/accuracy") and page.locator("svg").count() == 3
    page.fill("[name=threshold]", "0,99"), reader.click("Work it out")
    ham, spam = page.locator("#price b").nth(1).inner_text(), page.locator("#price b").nth(2)
    row = page.locator("tr", has=page.get_by_text("0.99", exact=True)).inner_text()
    assert re.findall(r"(\d+) \(", row) == [ham, spam.inner_text()]
    reader.click("Measure again")
    reader.click("Log out")
    assert "not logged in" in reader.open("/mail", 401)


def test_a_new_site_is_taught_by_upload(reader_of, site, with_page):
    reader = reader_of(with_page(site))
    today, mail, *_ = map(reader.open, SCREENS)
    assert "Nothing is flagged or rejected until" in today and "No mail has passed" in mail
    send(site.port, HAM)
    text = reader.open(f"/mail/{site.journal(at_least=1)[0]['id']}")
    assert "No copy of it was kept" in text and "Learn as" not in text
    assert "no such message" in reader.open("/mail/0123456789ab", 400)
    assert "is no date" in reader.open("/mail?since=never", 400)

    reader.open("/teaching")
    upload(reader, "mail.mbox", mailbox("ham", range(30)))
    reader.is_told("upload it again as ham or as spam")
    upload(reader, "-", mailbox("ham", range(30)), "ham")
    reader.is_told("30 new")
    assert site.status()["model"]["stage"] == "learning"
    assert not list((site.state / "web/uploads").iterdir())
    reader.click("Undo", reader.page.locator("#batches"))
    reader.is_told("Took back the teaching of batch 1")
    assert site.examples() == (0, 0) and "web:" in site.run("history").stdout


def test_scripts_and_markup_from_mail_stay_text(reader_of, trained, with_page):
    reader = reader_of(with_page(trained, thresholds=EAGER, journal={"copies": "all"}))
    quoted, long_word = TRICK.replace('"', '\\"'), "x" * 300
    html = (
        f"<p>{TRICK.replace('<', '&lt;')} {long_word}</p>{TRICK}"
        "<link rel=stylesheet href=//far.example>"
        "<img src=http://far.example/seen.png><a href='javascript:alert(3)'>click</a>"
        f"<p hidden>{TRICK.replace('<', '&lt;')}</p>{SPAM.decode()}"
    )
    raw = (
        f'From: "{quoted}" <"<i>{long_word}"@far.example>\nSubject: {TRICK} \u202egnp.exe\n'
        f"Content-Type: multipart/mixed; boundary=cut\n\n--cut\nContent-Type: text/html\n\n{html}\n"
        f'--cut\nContent-Disposition: attachment; filename="{quoted}"\n\nfile\n--cut--\n'
    ).encode()
    send(trained.port, raw, sender='"<b>x</b>"@far.example', to=['"<u>y"@example.net'])
    (entry,) = trained.journal(at_least=1)

    def stays_text(text):
        marks = "main :is(img, script, i, u, link, iframe), #notices :is(img, script)"
        assert not reader.page.locator(marks).count()
        targets = reader.page.locator("a").evaluate_all("all => all.map(a => a.href)")
        assert all(target.startswith(reader.origin + "/") for target in targets)
        return text.count("<img src=x onerror=alert(1)>")

    assert stays_text(reader.open("/")) == stays_text(reader.open("/mail")) == 1
    text = reader.open(f"/mail/{entry['id']}")
    assert stays_text(text) >= 5 and "javascript:alert(3)" in text and "\\u202egnp.exe" in text
    reader.click("Learn as spam"), reader.is_told("<img src=x")
    assert stays_text(reader.open(f"/mail/{entry['id']}")) >= 6  # it is its own nearest example
    assert stays_text(reader.open(reader.page.locator(".links a").first.get_attribute("href")))
    assert not stays_text(reader.open(f"/mail?subject={TRICK}&action={TRICK}"))
    reader.open("/teaching")
    upload(reader, f"../../{TRICK.replace('/', '')}.eml", made_up("spam", 999), "spam")
    reader.is_told("<img src=x")
    assert stays_text(reader.open("/teaching")) and os.listdir(trained.state / "web") == ["uploads"]
