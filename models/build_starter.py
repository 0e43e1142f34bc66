"""Rebuild models/starter from the SpamAssassin public corpus.

python models/build_starter.py CORPUS
"""

import argparse
import tempfile
from pathlib import Path

from mailfilter.cli.common import add_labelled_paths
from mailfilter.config import Settings
from mailfilter.model import held_out, store
from mailfilter.model.version import STARTER
from mailfilter.progress import silently
from mailfilter.recipe import pipeline
from mailfilter.training import building, dataset
from mailfilter.training.inputs import teach_inputs
from mailfilter.training.trainer import training

FEATURES = 2**16 - 2  # keeps the starter under 2 MB


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_labelled_paths(parser)
    inputs = parser.parse_args().inputs
    with tempfile.TemporaryDirectory() as state:
        settings = Settings(state_dir=Path(state))
        with training(settings, silently) as db:
            for receipt in teach_inputs(db, inputs, "starter", settings, silently, force=True):
                print(*receipt.lines(receipt.input.path), sep="\n")
            recipe = pipeline.default().set_params(features__max_features=FEATURES)
            version, files = building.build(recipe, dataset.load(db), STARTER)
    print("Held out:", held_out.rates(files.pop(store.HELD_OUT), version.examples, "flag", 0.9))
    del files[store.PIPELINE]  # no pickle is shipped
    folder = Path(__file__).with_name(STARTER)
    store.write(folder, version, files)
    folder.chmod(0o755)
    for path in folder.iterdir():
        path.chmod(0o644)


if __name__ == "__main__":
    main()
