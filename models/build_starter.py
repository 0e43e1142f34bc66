"""Rebuild models/starter from the SpamAssassin public corpus.

python models/build_starter.py CORPUS
"""

import argparse
import tempfile
from pathlib import Path

from mailfilter.cli.common import add_labelled_paths
from mailfilter.config import Settings
from mailfilter.model import store
from mailfilter.model.version import STARTER
from mailfilter.training import dataset, recipe
from mailfilter.training.progress import silently
from mailfilter.training.receipt import Lesson
from mailfilter.training.teaching import teach
from mailfilter.training.trainer import training

FEATURES = 2**16 - 2  # keeps the starter under 2 MB


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_labelled_paths(parser)
    lessons = [Lesson(path, label) for path, label in parser.parse_args().inputs]
    with tempfile.TemporaryDirectory() as state:
        settings = Settings(state_dir=Path(state))
        with training(settings, silently) as db:
            for receipt in teach(db, lessons, settings, silently, force=True):
                print(*receipt.lines(receipt.lesson.path), sep="\n")
            version, files = recipe.train(dataset.load(db), STARTER, lambda *_: None, FEATURES)
    del files[store.PIPELINE]  # no pickle is shipped
    folder = Path(__file__).with_name(STARTER)
    store.write(folder, version, files)
    folder.chmod(0o755)
    for path in folder.iterdir():
        path.chmod(0o644)


if __name__ == "__main__":
    main()
