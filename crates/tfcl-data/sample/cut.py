#!/usr/bin/env python3
"""Cut the embedded sample from the full data sets.

usage: cut.py DATA        (DATA holds mnist/ and fashion-mnist/ with the official .gz files)
"""

import gzip
import struct
import sys
from pathlib import Path

for name in ("mnist", "fashion-mnist"):
    out = Path(__file__).parent / name
    out.mkdir(exist_ok=True)
    for split, count in (("train", 4000), ("t10k", 200)):
        for kind, header, size in (("images-idx3", 16, 28 * 28), ("labels-idx1", 8, 1)):
            file = f"{split}-{kind}-ubyte.gz"
            data = gzip.decompress(Path(sys.argv[1], name, file).read_bytes())
            cut = data[:4] + struct.pack(">I", count) + data[8 : header + count * size]
            (out / file).write_bytes(gzip.compress(cut, 9, mtime=0))
