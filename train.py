"""`python train.py ...` is `cfbench train ...`."""

import sys

from cfbench.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
