"""Prints the ids that Crayon's CPU engine gives each row: crayon_ids.py PACKAGE_DIR VOCAB.dat ROWS.json"""

import importlib
import json
import sys
from pathlib import Path

package, vocabulary, rows = map(Path, sys.argv[1:])
# The compiled engine alone: the package around it has dependencies, and gives other ids.
sys.path.insert(0, str(package / "crayon" / "c_ext"))
engine = importlib.import_module("crayon_cpu")
engine.load_dat(vocabulary.read_bytes())
texts = json.loads(rows.read_text(encoding="utf-8"))
print(json.dumps([None if text is None else [int(token) for token in engine.tokenize(text)] for text in texts]))
