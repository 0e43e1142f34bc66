"""Make corrections live at once: a version with the last weights, and today's corrections.

Its cost does not depend on the other examples. A rebuild replaces it, sooner or later.
"""

import dataclasses
import hashlib

import numpy as np

from mailfilter.config import Settings
from mailfilter.examples import Database, features, labels, texts
from mailfilter.message.parse import parse_header
from mailfilter.model import corrections, store
from mailfilter.model.version import FEATURE_VERSION, STARTER
from mailfilter.state import State


def amend_live(db: Database, settings: Settings, is_behind: bool = False) -> bool:
    """Return False if only a rebuild will do. Call with the training lock held.

    If the weights are `behind` the examples, the new version says so even without new corrections.
    """
    state = State(settings.state_dir)
    try:
        live = store.read_current(state.models)
    except store.BadModel:
        return False
    if live.version.id == STARTER or store.CORRECTIONS not in live.version.files:
        return False
    if live.version.feature_version != FEATURE_VERSION:
        return False
    amend(db, state, live, is_behind)
    return True


def amend(db: Database, state: State, stored: store.Stored, is_behind: bool) -> None:
    before = stored.content(store.CORRECTIONS)
    table = _table(db, np.frombuffer(before, corrections.RECORD))
    if table.tobytes() == before and (stored.version.base or not is_behind):
        return
    base = stored.version.base or stored.version.id
    name = hashlib.sha256(base.encode() + table.tobytes()).hexdigest()[:12]
    version = dataclasses.replace(stored.version, id=name, base=base, corrections=len(table))
    with state.as_owner():
        store.add(state.models, version, {store.CORRECTIONS: table.tobytes()}, rest_from=stored)
        store.make_current(state.models, name)


def _table(db: Database, known: corrections.Records) -> corrections.Records:
    rows = {key: row for row, key in enumerate(known[["name", "is_spam"]].tolist())}
    kept, new = [], []
    for example, identity, label in labels.corrections(db):
        is_spam = label == "spam"
        if (row := rows.get((corrections.name_of(identity), is_spam))) is not None:
            kept.append(row)
        else:
            header = parse_header(texts.text_of(db, example))
            found = features.features_of(db, example)
            new.append(corrections.record_of(identity, found, header, is_spam))
    return corrections.in_order(np.concatenate([known[kept], corrections.table_of(new)]))
