"""Accuracy on mail as sites really have it: python -m benchmarks.life SCENE CORPUS...

wrong-labels  3% of the examples carry the other label
strangers     each corpus is learned, and meets the ham of the others
day-one       no examples; ham alone; a few of each
mixed         all corpora learned together, against each alone
corrections   the worst mistakes are taught singly, and come again as near copies

A CORPUS is a folder {train,test}/{ham,spam}/ with one message a file. Rates are in per cent, and
"caught" is flagged or rejected.
"""

import argparse
import hashlib
import random
import re
import tempfile
from pathlib import Path
from statistics import fmean, geometric_mean

from benchmarks.accuracy import FLOOR, LABELS, one_minus_auc, percent
from tests.support.site import Site

FIRST_DAYS = {"none": (0, 0), "ham+0": (500, 0), "ham+10": (500, 10), "25+25": (25, 25)}


def part(corpus, name):
    folders = (corpus / name / label for label in LABELS)
    return [[path.read_bytes() for path in sorted(folder.iterdir())] for folder in folders]


def folder_of(site, messages):
    folder = Path(tempfile.mkdtemp(dir=site.folder))
    for number, raw in enumerate(messages):
        (folder / f"{number:06}.eml").write_bytes(raw)
    return folder


def taught(scratch, ham, spam):
    site = Site(Path(tempfile.mkdtemp(dir=scratch)))
    words = []
    for label, messages in zip(LABELS, (ham, spam), strict=True):
        if messages:
            words += [f"--{label}", folder_of(site, messages)]
    if words:
        site.run("learn", *words)
    return site


def trial(site, corpus):
    ham, spam = (site.scores(corpus / "test" / label) for label in LABELS)
    return {
        "1-AUC": one_minus_auc(ham, spam),
        "spam caught": percent(spam, "flag", "reject"),
        "ham caught": percent(ham, "flag", "reject"),
        "ham rejected": percent(ham, "reject"),
        "ham at 0.9": 100 * fmean(score["probability"] >= 0.9 for score in ham),
    }


def show(title, figures):
    print(f"{title:36}", "  ".join(f"{name} {at:7.3f}" for name, at in figures.items()), flush=True)
    return figures


def mean_of(trials):
    return {name: fmean(figures[name] for figures in trials) for name in trials[0]}


def compare(pairs):
    ratios = ((after["1-AUC"] + FLOOR) / (before["1-AUC"] + FLOOR) for before, after in pairs)
    lost = max(before["spam caught"] - after["spam caught"] for before, after in pairs)
    show("mean before", mean_of([before for before, _ in pairs]))
    show("mean after", mean_of([after for _, after in pairs]))
    show("change", {"times the errors": geometric_mean(ratios), "most spam lost": lost})


def wrong_labels(corpora, scratch):
    pairs = []
    for corpus in corpora:
        clean, noisy = part(corpus, "train"), ([], [])
        for label, messages in enumerate(clean):
            for raw in messages:
                is_wrong = int(hashlib.sha256(b"wrong" + raw).hexdigest(), 16) % 100 < 3
                noisy[label ^ is_wrong].append(raw)
        before = show(f"{corpus.name}, clean", trial(taught(scratch, *clean), corpus))
        after = show(f"{corpus.name}, 3% wrong", trial(taught(scratch, *noisy), corpus))
        pairs.append((before, after))
    compare(pairs)


def strangers(corpora, scratch):
    trials = []
    for home in corpora:
        site = taught(scratch, *part(home, "train"))
        for other in corpora:
            if other != home:
                ham = site.scores(other / "train/ham")
                figures = {
                    "caught": percent(ham, "flag", "reject"),
                    "rejected": percent(ham, "reject"),
                }
                trials.append(show(f"{home.name} on ham of {other.name}", figures))
    show("mean", mean_of(trials))
    show("worst", {name: max(figures[name] for figures in trials) for name in trials[0]})


def day_one(corpora, scratch):
    for title, sizes in FIRST_DAYS.items():
        for corpus in corpora:
            trials = []
            for seed in range(3 if sizes[1] else 1):
                draw, given = (
                    random.Random(seed).sample,
                    zip(part(corpus, "train"), sizes, strict=True),
                )
                drawn = [draw(messages, min(size, len(messages))) for messages, size in given]
                trials.append(trial(taught(scratch, *drawn), corpus))
            show(f"{corpus.name}, {title}", mean_of(trials))


def mixed(corpora, scratch):
    parts = [part(corpus, "train") for corpus in corpora]
    together = taught(scratch, *([raw for both in parts for raw in both[at]] for at in (0, 1)))
    pairs = []
    for corpus, own in zip(corpora, parts, strict=True):
        alone = show(f"{corpus.name}, alone", trial(taught(scratch, *own), corpus))
        pairs.append((alone, show(f"{corpus.name}, together", trial(together, corpus))))
    compare(pairs)


def near_copy(raw):
    header, gap, body = raw.partition(b"\n\n")
    header = re.sub(rb"(?im)^(message-id:\s*<)", rb"\g<1>2", header)
    return re.sub(rb"(?im)^(subject:.*)", rb"\1 2", header) + gap + body


def corrections(corpora, scratch):
    pairs, followed = [], []
    for corpus in corpora:
        site, worst = taught(scratch, *part(corpus, "train")), {}
        before = show(f"{corpus.name}, before", trial(site, corpus))
        for label in LABELS:
            scores = site.scores(corpus / "test" / label)
            scores.sort(key=lambda score: score["log_odds"], reverse=label == "ham")
            worst[label] = [Path(score["source"]) for score in scores[:5]]
        for label, paths in worst.items():
            site.run("learn", f"--{label}", *paths)
        for label, paths in worst.items():
            again = site.scores(folder_of(site, (near_copy(path.read_bytes()) for path in paths)))
            followed += ((score["action"] == "accept") == (label == "ham") for score in again)
        pairs.append((before, show(f"{corpus.name}, after ten", trial(site, corpus))))
    compare(pairs)
    show("near copies", {"judged as taught": 100 * fmean(followed)})


def main():
    scenes = {
        scene.__name__.replace("_", "-"): scene
        for scene in (wrong_labels, strangers, day_one, mixed, corrections)
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("scene", choices=scenes)
    parser.add_argument(
        "corpora", type=lambda text: Path(text).resolve(), nargs="+", metavar="CORPUS"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        scenes[options.scene](options.corpora, scratch)


if __name__ == "__main__":
    main()
