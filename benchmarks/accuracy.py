"""Accuracy under default settings: python -m benchmarks.accuracy CORPUS...

A CORPUS is a folder {train,test}/{ham,spam}/ with one message a file. Where peers/accuracy.json
has its name, it is compared with the best peer.
"""

import argparse
import json
import random
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path

from sklearn.metrics import roc_auc_score

from tests.support.site import Site

LABELS = ("ham", "spam")
PEERS = json.loads(Path(__file__).with_name("peers").joinpath("accuracy.json").read_text())
FLOOR = 0.01  # added to 1-AUC % on both sides, so that a near-perfect corpus cannot swing the mean


def percent(scores, *actions):
    return 100 * statistics.fmean(score["action"] in actions for score in scores)


def whole_corpora(corpora, scratch):
    print(
        "| Corpus | 1-AUC % | Best peer | Times better | Ham flagged, rejected | "
        "Spam flagged, rejected |"
    )
    ratios, pooled, rejectable = [], defaultdict(list), defaultdict(list)
    for corpus in corpora:
        site = Site(scratch / corpus.name)
        site.run("learn", corpus / "train")
        scores = {label: site.scores(corpus / "test" / label) for label in LABELS}
        truth, odds = zip(
            *((label, s["log_odds"]) for label in LABELS for s in scores[label]), strict=True
        )
        ours, versus = 100 - 100 * roc_auc_score(truth, odds), " | "
        if corpus.name in PEERS:
            peer, theirs = min(PEERS[corpus.name].items(), key=lambda item: item[1])
            ratios.append((theirs + FLOOR) / (ours + FLOOR))
            versus = f"{theirs} {peer} | {ratios[-1]:.2f}"
        caught = (
            f"{percent(s, 'flag', 'reject'):.2f}%, {percent(s, 'reject'):.2f}%"
            for s in scores.values()
        )
        print(f"| {corpus.name} | {ours:.4f} | {versus} | {' | '.join(caught)} |", flush=True)
        for label in LABELS:
            pooled[label] += scores[label]
            rejectable[label] += scores[label] * (site.status()["model"]["stage"] == "trained")
    if ratios:
        print(f"times better: {statistics.geometric_mean(ratios):.2f}, worst {min(ratios):.2f}")
    for label in LABELS:
        print(
            f"{label} flagged or rejected: "
            f"{percent(pooled[label], 'flag', 'reject'):.2f}% of {len(pooled[label])}"
        )
        if rejectable[label]:
            print(
                f"{label} rejected: {percent(rejectable[label], 'reject'):.3f}% of "
                f"{len(rejectable[label])}"
            )


def foreign_ham(corpora, scratch, home):
    site = Site(scratch / home)
    for corpus in corpora:
        if corpus.name != home:
            scores = site.scores(corpus / "train/ham") + site.scores(corpus / "test/ham")
            print(
                f"trained on {home}, ham of {corpus.name}: {percent(scores, 'reject'):.2f}% "
                f"rejected, {percent(scores, 'flag'):.1f}% flagged",
                flush=True,
            )


def few_examples(corpora, scratch, draws):
    for sizes in ((25, 25), (100, 100), (500, 25), (25, 500)):
        caught = defaultdict(list)
        for corpus in corpora:
            for draw in range(draws):
                site, chance = Site(scratch / f"{corpus.name}-{sizes}-{draw}"), random.Random(draw)
                for label, size in zip(LABELS, sizes, strict=True):
                    paths = sorted((corpus / "train" / label).iterdir())
                    for path in chance.sample(paths, min(size, len(paths))):
                        site.write(f"in/{label}/{path.name}", path.read_bytes())
                site.run("learn", site.folder / "in")
                for label in LABELS:
                    caught[label].append(
                        percent(site.scores(corpus / "test" / label), "flag", "reject")
                    )
        means = (f"{statistics.fmean(caught[label]):.2f}% of {label}" for label in LABELS)
        print(
            "trained on up to {} ham and {} spam:".format(*sizes),
            " and ".join(means),
            "flagged",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "corpora", type=lambda text: Path(text).resolve(), nargs="+", metavar="CORPUS"
    )
    parser.add_argument(
        "--draws", type=int, default=3, help="of few examples, for each corpus; 0 skips them"
    )
    parser.add_argument(
        "--home", default="spamassassin", help="the corpus whose model meets the others' ham"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        whole_corpora(options.corpora, Path(scratch))
        if options.home in (corpus.name for corpus in options.corpora):
            foreign_ham(options.corpora, Path(scratch), options.home)
        if options.draws:
            few_examples(options.corpora, Path(scratch), options.draws)


if __name__ == "__main__":
    main()
