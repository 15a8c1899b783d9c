"""The pandas script that a user would otherwise write, to be timed beside our commands.

python usual.py classic|tuned train|predict|evaluate DATA.csv MODEL.joblib
"""

import sys
from pathlib import Path

import pandas as pd
from contenders import LIGHTGBM, MIXED

PEERS = {"classic": MIXED, "tuned": LIGHTGBM}


def main(learner: str, command: str, data: str, saved: str) -> None:
    peer, table = PEERS[learner], pd.read_csv(data)
    X, y = peer.prepare(table.drop(columns="class")), table["class"].to_numpy()
    if command == "train":
        peer.save(peer.build().fit(X, y), Path(saved))
    elif command == "evaluate":
        print(peer.evaluate(X, y))
    else:
        model = peer.load(Path(saved))
        probabilities = model.predict_proba(X)
        table["prediction"] = model.classes_[probabilities.argmax(axis=1)]
        table[[f"p_{label}" for label in model.classes_]] = probabilities
        table.to_csv(f"{saved}.csv", index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
