"""Accuracy on clean labels, under default settings: python -m benchmarks.accuracy CORPUS...

A CORPUS is a folder {train,test}/{ham,spam}/ with one message a file. Where peers/accuracy.json
has its name, it is compared with the best peer.
"""

import argparse
import json
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path

from sklearn.metrics import roc_auc_score

from tests.support.site import Site

LABELS = ("ham", "spam")
PEERS = json.loads(Path(__file__).with_name("peers").joinpath("accuracy.json").read_text())
FLOOR = 0.01  # added to 1-AUC % on both sides, so that a near-perfect corpus cannot swing the mean


def one_minus_auc(ham, spam):
    """In per cent."""
    truth = [0] * len(ham) + [1] * len(spam)
    return 100 - 100 * roc_auc_score(truth, [score["log_odds"] for score in (*ham, *spam)])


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
        ours, versus = one_minus_auc(*scores.values()), " | "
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "corpora", type=lambda text: Path(text).resolve(), nargs="+", metavar="CORPUS"
    )
    with tempfile.TemporaryDirectory() as scratch:
        whole_corpora(parser.parse_args().corpora, Path(scratch))


if __name__ == "__main__":
    main()
